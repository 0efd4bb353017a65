// Reads what `embedding.py` wrote, draws each section, and redraws them for a new width, theme or printer.

const PRINTED_OPTIONS = 40; // of a picker
const BUSY_MILLISECONDS = 250; // of drawing between pauses; less answers the reader sooner, but each pause costs a frame

async function inflate(id) {
  const text = atob(document.getElementById(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

// The numbers were sent with all their first bytes together, then all their second bytes, and so on.
async function readNumbers(id, Type) {
  const [planes, width] = [await inflate(id), Type.BYTES_PER_ELEMENT];
  const [bytes, count] = [new Uint8Array(planes.length), planes.length / width];
  for (let plane = 0; plane < width; plane++) for (let i = 0; i < count; i++) bytes[i * width + plane] = planes[plane * count + i];
  return new Type(bytes.buffer);
}

async function readSections() {
  const [f4, f8] = await Promise.all([readNumbers("f4", Float32Array), readNumbers("f8", Float64Array)]);
  const words = JSON.parse(document.getElementById("words").textContent);
  return JSON.parse(document.getElementById("blocks").textContent, (_, value) => {
    if (value?.steps) return Float64Array.from({ length: value.steps[2] }, (_, i) => value.steps[0] + i * value.steps[1]);
    if (value?.codes) return Array.from(value.codes, (code) => words[code]);
    return value?.f4 ? f4.subarray(...value.f4) : value?.f8 ? f8.subarray(...value.f8) : value;
  });
}

// Whatever can show a series or a day by name. `show` returns the element to focus.
const targets = [];
const pickable = new Set(); // the names that have charts, known before any table is drawn

function pick(name, from) {
  const offering = targets.filter((target) => target.root.isConnected && target.has(name));
  const shown = offering.some((target) => target.isPicker) ? offering.filter((target) => target.isPicker) : offering.slice(0, 1);
  const [focus] = shown.map((target) => target.show(name));
  if (!focus) return;
  document.querySelector(".back")?.remove();
  const back = addButton(focus.closest(".controls, td"), "Back", () => (back.remove(), from.focus()), "Back to where you were");
  back.className = "back";
  focus.focus({ preventScroll: true });
  (focus.closest("tr") ?? shown[0].root).scrollIntoView({ block: focus.closest("tr") ? "center" : "start" });
}

function empty(element) {
  for (const plot of element.querySelectorAll(".js-plotly-plot")) Plotly.purge(plot);
  element.replaceChildren();
  return element;
}

function drawPicker(parent, { label, options }) {
  if (!options.length) return;
  const root = add(parent, "div", "picker");
  const names = options.map(([name]) => name);
  const select = addSelect(add(root, "div", "controls"), label, names, () => root.reprint());
  const shown = add(root, "div", "blocks");
  root.reprint = () => {
    empty(shown);
    const printed = options.filter((_, index) => index === select.selectedIndex || (isPrinting() && index < PRINTED_OPTIONS));
    for (const [name, blocks] of printed) {
      if (isPrinting()) add(shown, "h3", "option", `${label}: ${name}`);
      drawBlocks(shown, blocks);
    }
    if (isPrinting() && printed.length < options.length) add(shown, "p", "note", `${options.length - printed.length} more are not printed.`);
  };
  targets.push({ root, isPicker: true, has: (name) => names.includes(name), show: (name) => ((select.selectedIndex = names.indexOf(name)), root.reprint(), select) });
  root.reprint();
}

const BLOCKS = {
  Table: drawTable,
  Chart: (parent, chart) => new Figure(parent, chart),
  Calendar: drawCalendar,
  Explorer: drawExplorer,
  Picker: drawPicker,
  Text: (parent, { text, tone, code }) => (code ? addCode(parent, text) : add(parent, "p", tone ? `box ${tone}` : "", text)),
  Facts(parent, { facts, title, folded }) {
    const root = add(parent, folded ? "details" : "div");
    add(root, folded ? "summary" : "h3", "", title);
    const list = add(root, "dl");
    for (const [name, value] of facts) {
      add(list, "dt", "", name);
      add(list, "dd", "", value);
    }
  },
};

function drawBlocks(parent, blocks) {
  for (const block of blocks) BLOCKS[block.type](parent, block);
}

const each = (selector) => Array.from(document.querySelectorAll(selector));
const refit = () => each(".table, figure").forEach((block) => block.refit?.());

// The class lays the page out as on paper, in the light theme, so that all can be drawn before the printer sees it.
function setPrinting(printing) {
  document.documentElement.classList.toggle("printing", printing);
  const lasting = each("figure").filter((figure) => !figure.closest(".picker, .table"));
  for (const block of each(".picker, .table")) if (block.isConnected) block.reprint?.();
  for (const figure of lasting) figure.refit?.();
  for (const details of each("details")) {
    if (printing) details.wasOpen = details.open;
    details.open = printing && !details.closest("footer") ? true : details.wasOpen;
  }
}

// Lets the browser show what is ready, and answer the reader, between slow steps.
const pause = () => new Promise((resume) => setTimeout(resume));

async function main() {
  const library = document.getElementById("plotly") && inflate("plotly");
  const sections = await readSections();
  for (const block of sections.flat()) {
    if (block.type === "Picker") for (const [name] of block.options) pickable.add(name);
    if (block.type === "Explorer") for (const day of block.days) pickable.add(isoDay(day * DAY));
  }
  each("section > .blocks").forEach((parent, index) => drawBlocks(parent, sections[index]));
  let width = innerWidth;
  addEventListener("resize", () => width !== innerWidth && !isPrinting() && ((width = innerWidth), refit()));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => isPrinting() || refit());
  addEventListener("beforeprint", () => setPrinting(true));
  addEventListener("afterprint", () => setPrinting(false));
  if (library) {
    const source = new TextDecoder().decode(await library);
    await pause();
    add(document.head, "script", "", source);
    let paused = -Infinity;
    for (const figure of each("figure")) {
      if (performance.now() - paused > BUSY_MILLISECONDS) await pause(), (paused = performance.now());
      figure.refit?.();
    }
  }
  document.querySelector("main").ariaBusy = false;
}

main().catch((error) => {
  add(document.querySelector("header"), "p", "box bad label", "The tables and charts could not be drawn. They need a browser from 2024 or later.");
  throw error;
});
