// Reads the blocks that `embedding.py` wrote, and draws each section.

function unpack(_, value) {
  if (value?.steps) return Float64Array.from({ length: value.steps[2] }, (_, i) => value.steps[0] + i * value.steps[1]);
  const packed = value?.f4 ?? value?.f8;
  if (packed == null) return value;
  const { buffer } = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return value.f4 == null ? new Float64Array(buffer) : new Float32Array(buffer);
}

const sections = JSON.parse(document.getElementById("blocks").textContent, unpack);
const pickers = sections.flat().filter((block) => block.type === "Picker");
const optionIndex = (picker, name) => picker.options.findIndex(([option]) => option === name);
const canPick = (name) => pickers.some((picker) => optionIndex(picker, name) >= 0);

function pick(name) {
  const offering = pickers.filter((picker) => optionIndex(picker, name) >= 0);
  for (const picker of offering) picker.show(optionIndex(picker, name));
  offering[0].root.scrollIntoView();
}

const BLOCKS = {
  Table: drawTable,
  Chart: drawChart,
  Text(parent, { text, tone, code }) {
    add(parent, "p", code ? "code" : tone ? `box ${tone}` : "", text);
  },
  Facts(parent, { facts, title, folded }) {
    const root = add(parent, folded ? "details" : "div");
    add(root, folded ? "summary" : "h3", "", title);
    const list = add(root, "dl");
    for (const [name, value] of facts) {
      add(list, "dt", "", name);
      add(list, "dd", "", value);
    }
  },
  Picker(parent, picker) {
    if (!picker.options.length) return;
    picker.root = add(parent, "div", "picker");
    const select = addSelect(add(picker.root, "div", "controls"), picker.label, picker.options.map(([name]) => name), (index) => picker.show(index));
    const shown = add(picker.root, "div", "blocks");
    picker.show = (index) => {
      select.selectedIndex = index;
      shown.replaceChildren();
      drawBlocks(shown, picker.options[index][1]);
    };
    picker.show(0);
  },
};

function drawBlocks(parent, blocks) {
  for (const block of blocks) BLOCKS[block.type](parent, block);
}

document.querySelectorAll("section > .blocks").forEach((parent, index) => drawBlocks(parent, sections[index]));
addEventListener("beforeprint", () => {
  for (const table of document.querySelectorAll(".table")) table.onprint?.();
  for (const details of document.querySelectorAll(".blocks > details")) details.open = true;
});
