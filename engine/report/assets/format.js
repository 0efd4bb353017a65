// Numbers, colours and elements. Text reaches the page only through `textContent`.

// Okabe and Ito's colours, less the yellow that fades on white. Later turns of the palette are dashed.
const PALETTE = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#3d3d3d"];
const NAMED_COLOURS = { ink: "#1b2430", grey: "#7c8794", alert: "#d55e00" };
const DASHES = [null, "7 3", "2 3", "9 3 2 3"];

const colourOf = (colour) => NAMED_COLOURS[colour] ?? PALETTE[colour % PALETTE.length];
const dashOf = (colour) => DASHES[Math.floor(colour / PALETTE.length) % DASHES.length] ?? null;
const known = Number.isFinite;

function add(parent, tag, className, text) {
  const element = parent.appendChild(document.createElement(tag));
  if (className) element.className = className;
  if (text != null) element.textContent = text;
  return element;
}

function addSelect(parent, label, options, onChange) {
  const select = add(label ? add(parent, "label", "", `${label} `) : parent, "select");
  for (const option of options) add(select, "option", "", option);
  select.onchange = () => onChange(select.selectedIndex);
  return select;
}

function showNumber(value, digits, signed) {
  if (!known(value)) return "–";
  const text = d3.format(`,.${digits}f`)(Math.abs(value));
  return (value < 0 ? "−" : signed && value > 0 ? "+" : "") + text;
}

// Decimals that give a typical value three or four figures.
function decimalsFor(values) {
  const typical = d3.median(Array.from(values, Math.abs).filter((size) => size > 0 && known(size)));
  return typical ? Math.max(0, Math.min(8, typical < 1 ? 2 - Math.floor(Math.log10(typical)) : 3 - Math.floor(Math.log10(typical)))) : 0;
}

const showTick = (value) => d3.format(",")(+value.toPrecision(10)).replace("-", "−");
