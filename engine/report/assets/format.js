// Numbers, colours and elements. Text reaches the page only through `textContent`, or escaped for Plotly.

const PALETTE_SIZE = 7; // page.css has the colours, for each theme
const MICROSECONDS = 1000; // in the millisecond that JavaScript counts
const DAY = 864e8;

const known = Number.isFinite;
const indices = (count) => Array.from({ length: count }, (_, index) => index);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const colourOf = (colour) => `var(--${typeof colour === "number" ? `colour-${colour % PALETTE_SIZE}` : colour})`;
const isPrinting = () => document.documentElement.classList.contains("printing");

function add(parent, tag, className, text) {
  const element = parent.appendChild(document.createElement(tag));
  if (className) element.className = className;
  if (text != null) element.textContent = text;
  return element;
}

function addShape(parent, tag, attributes) {
  const shape = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  return shape;
}

// `label` names a button whose text is a symbol.
function addButton(parent, text, onclick, label) {
  return Object.assign(add(parent, "button", "", text), { onclick }, label && { ariaLabel: label, title: label });
}

function addSelect(parent, label, options, onChange) {
  const select = add(label ? add(parent, "label", "", `${label} `) : parent, "select");
  for (const option of options) add(select, "option", "", option);
  select.onchange = () => onChange(select.selectedIndex);
  return select;
}

// Unlike `disabled`, this leaves the keyboard's focus where it is.
const dim = (button, unavailable) => (button.ariaDisabled = unavailable);

function addCode(parent, text) {
  const root = add(parent, "div", "copyable");
  const code = add(root, "p", "code", text);
  const button = addButton(root, "Copy", async () => {
    getSelection().selectAllChildren(code);
    button.textContent = await navigator.clipboard?.writeText(text).then(() => "Copied", () => null) ?? "Selected";
  });
}

// A command line. It writes beside this page, where the run's stored work is, so the page need not name its folder.
function addCommand(parent, words) {
  const folder = decodeURIComponent(location.pathname).replace(/\/[^/]*$/, "").replace(/^\/(?=\w:)/, "");
  const out = location.protocol === "file:" && !location.host ? ["--out", folder || "/"] : [];
  const quoted = (word) => (/^[\w@%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  addCode(parent, [...words, ...out].map(quoted).join(" "));
}

// The least and the greatest known value in some arrays.
function extent(...arrays) {
  let [low, high] = [Infinity, -Infinity];
  for (const values of arrays) {
    for (const value of values) if (known(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return [low, high];
}

function quantile(values, level) {
  const sorted = Float64Array.from(values).filter(known).sort();
  return sorted[Math.round(level * (sorted.length - 1))];
}

const numberFormats = [];

function showNumber(value, digits, signed) {
  if (!known(value)) return "–";
  numberFormats[digits] ??= new Intl.NumberFormat("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
  return (value < 0 ? "−" : signed && value > 0 ? "+" : "") + numberFormats[digits].format(Math.abs(value));
}

// Decimals that give a typical value three or four figures.
function decimalsFor(values) {
  const typical = quantile(Array.from(values, Math.abs).filter(Boolean), 0.5);
  return typical ? clamp((typical < 1 ? 2 : 3) - Math.floor(Math.log10(typical)), 0, 8) : 0;
}

const showFigure = (value) => showNumber(value, decimalsFor([value]));
const showDate = (time, parts) => new Date(time / MICROSECONDS).toLocaleString("en-GB", { timeZone: "UTC", ...parts });
const isoTime = (time) => new Date(time / MICROSECONDS).toISOString().replace("T", " ").slice(0, -1);
const isoDay = (time) => isoTime(time).slice(0, 10);

// Draws the key to shades from `--cold` to `--hot`, and returns a function that gives a value's place from 0 to 1.
function addShadeKey(parent, values, label) {
  const [low, most] = extent(values);
  const high = quantile(values, 0.97); // or one wild value would make all the others pale
  const key = add(parent, "span", "shades", `${label}: ${showFigure(low)}`);
  add(key, "i");
  key.append(showFigure(high) + (most > high ? " or more" : ""));
  return (value) => (high > low ? clamp((value - low) / (high - low), 0, 1) : 0.5);
}
