// Tables that sort, search, page and open their rows. Only the rows in view become elements.

const SPARE_ROWS = 5; // are not worth a second page
const MOST_ROWS = 200; // on one page
const PRINTED_CLOSE_UPS = 20; // later rows print only their text
const textOrder = new Intl.Collator("en", { numeric: true }).compare;

function drawTable(parent, table) {
  const root = add(parent, "div", "table");
  add(root, "h3", "", table.title);
  const data = new Map(table.frame);
  const columns = table.columns.map((column) => ({ ...column, ...data.get(column.name), tones: new Map(column.tones) }));
  const all = indices(columns[0]?.values.length ?? 0);
  if (!all.length) return add(root, "p", "note", table.empty);
  for (const column of columns) {
    column.digits ??= column.percent ? 1 : column.kind === "real" ? decimalsFor(column.values) : 0;
    column.heading = `${column.label ?? column.name}${column.unit || column.percent ? ` (${column.unit || "%"})` : ""}`;
    if (column.bar) column.most = Math.max(...extent(column.values).map(Math.abs)) || 1;
    if (column.interval) [column.limits, column.reasons] = [column.interval.map((name) => data.get(name).values), data.get(column.reason)?.values];
  }

  const size = all.length <= table.page_size + SPARE_ROWS ? all.length : table.page_size;
  const view = { page: 0, size, query: "", filters: new Map(), sort: null, direction: 1 };
  const opened = new Set();
  const names = (data.get(table.picks) ?? columns[0]).values; // by which a calendar or a map asks for a row
  const change = (update) => {
    const rows = chosenRows(all, columns, Object.assign(view, { page: 0 }, update));
    refresh(rows);
    if (table.picks && "query" in update) parent.dispatchEvent(new CustomEvent("filtered", { detail: new Set(rows.map((row) => names[row])) }));
  };
  const controls = add(root, "div", "controls");
  addTableControls(controls, table, data, all.length > size, view, change);
  const element = add(root, "table");
  const [head, body] = [add(add(element, "thead"), "tr"), add(element, "tbody")];
  const updatePager = addPager(add(root, "div", "controls pager"), size, view, change);
  add(root, "p", "note", table.note);
  for (const column of columns) {
    column.header = add(head, "th", column.kind === "text" || column.interval ? "" : column.bar ? "number barred" : "number");
    const button = addButton(column.header, "", () => change({ sort: column, direction: view.sort === column ? -view.direction : 1 }));
    add(button, "span", "", column.label ?? column.name);
    if (column.unit || column.percent) add(button, "small", "", column.unit || "%");
  }
  if (table.details || table.command) add(add(head, "th"), "span", "unseen", table.opens);
  const toggles = new Map();

  function refresh(rows = chosenRows(all, columns, view)) {
    const [first, count] = isPrinting() && !view.page ? [0, Math.max(view.size, root.closest(".picker") ? 0 : table.printed_rows)] : [view.page * view.size, view.size];
    const shown = rows.slice(first, first + count);
    for (const column of columns) {
      column.header.ariaSort = view.sort !== column ? null : view.direction > 0 ? "ascending" : "descending";
      if (column.interval) scaleWhiskers(column, shown);
    }
    empty(body);
    toggles.clear();
    const lines = shown.map((row) => {
      const line = add(body, "tr");
      const [lowest] = extent(columns.filter((column) => column.lowest).map((column) => column.values[row]));
      for (const column of columns) drawCell(add(line, "td"), column, row, lowest, column.name === table.picks);
      line.cells[columns.findIndex((column) => column.kind === "text")]?.classList.add("lead");
      if (table.details || table.command) addToggle(line, row);
      return line;
    });
    updatePager(first, shown.length, rows.length);
    fit();
    for (const [place, row] of shown.entries()) {
      const printed = isPrinting() && table.details?.[row].filter((block) => place < PRINTED_CLOSE_UPS || block.type === "Text");
      if (opened.has(row) || printed?.length) open(lines[place], row, opened.has(row) ? undefined : printed);
    }
  }

  function addToggle(line, row) {
    const cell = add(line, "td", "toggle");
    if (!table.command && !table.details[row].length) return;
    const button = Object.assign(addButton(cell, table.opens, () => {
      if (!opened.delete(row)) return opened.add(row), open(line, row);
      empty(line.nextSibling).remove();
      button.ariaExpanded = false;
    }), { ariaExpanded: false, ariaLabel: `${table.opens}: ${columns[0].values[row]}` });
    line.onclick = (event) => event.target.closest("button") || getSelection().toString() || button.click();
    toggles.set(row, button);
  }

  function open(line, row, blocks = table.details?.[row] ?? []) {
    const below = add(body, "tr", "opened");
    line.after(below);
    const inside = add(Object.assign(add(below, "td"), { colSpan: columns.length + 1 }), "div", "blocks");
    drawBlocks(inside, blocks);
    if (table.command) addCommand(inside, [...table.command.words, ...table.command.options.flatMap(([option, name]) => [option, data.get(name).values[row]])]);
    toggles.get(row).ariaExpanded = true;
  }

  // A table that is too wide loses its spare room, and failing that gives each row a card. No column is ever hidden.
  function fit() {
    element.className = "";
    for (const layout of ["tight", "cards"]) if (element.offsetWidth > root.clientWidth + 1) element.className = layout;
  }

  Object.assign(root, { refit: fit, reprint: () => refresh() });
  if (table.command || table.picks) targets.push({
    root, has: (name) => names.includes(name),
    show(name) {
      const row = names.indexOf(name);
      if (!chosenRows(all, columns, view).includes(row)) controls.clear();
      if (table.command) opened.add(row);
      const place = chosenRows(all, columns, view).indexOf(row);
      change({ page: Math.floor(place / view.size) });
      return toggles.get(row) ?? Object.assign(body.rows[place % view.size].cells[0], { tabIndex: -1 });
    },
  });
  refresh();
}

function addTableControls(controls, table, data, long, view, change) {
  if (long) {
    const search = Object.assign(add(controls, "input"), { type: "search", placeholder: "Search", ariaLabel: `Search ${table.title}`.trim() });
    search.oninput = () => change({ query: search.value.trim().toLowerCase() });
  }
  for (const name of table.filters) {
    const { values } = data.get(name);
    const choices = [...new Set(values)].filter((value) => value != null);
    if (new Set(values).size < 2) continue;
    const label = table.columns.find((column) => column.name === name)?.label ?? name;
    addSelect(controls, label, ["any", ...choices], (index) => {
      view.filters.set(name, (row) => !index || values[row] === choices[index - 1]);
      change({ query: view.query });
    });
  }
  controls.clear = () => {
    for (const control of controls.querySelectorAll("input, select")) control.value = control.options?.[0].value ?? "";
    change({ query: "", filters: new Map() });
  };
}

function chosenRows(all, columns, { query, filters, sort, direction }) {
  const searched = columns.filter((column) => column.kind === "text" && !column.strip);
  const tests = [...filters.values(), (row) => !query || searched.some(({ values }) => values[row]?.toLowerCase().includes(query))];
  const rows = all.filter((row) => tests.every((test) => test(row)));
  if (!sort) return rows;
  const { values, kind } = sort;
  const absent = (row) => (kind === "text" ? values[row] == null : !known(values[row]));
  const order = kind === "text" ? textOrder : (a, b) => a - b;
  return rows.sort((a, b) => (absent(a) || absent(b) ? absent(a) - absent(b) : direction * order(values[a], values[b])));
}

// Returns the function that updates it. Its buttons are never replaced, so they keep the focus.
function addPager(pager, usualSize, view, change) {
  const status = Object.assign(add(pager, "span"), { role: "status" });
  const turn = (text, by) => addButton(pager, text, ({ target }) => target.ariaDisabled === "true" || change({ page: view.page + by }));
  const [previous, next] = [turn("Previous", -1), turn("Next", 1)];
  const more = addButton(pager, "", () => change({ size: view.size === usualSize ? MOST_ROWS : usualSize }));
  return (first, shown, count) => {
    pager.hidden = count > 0 && shown === count && (view.size === usualSize || isPrinting());
    status.textContent = count ? `Rows ${showNumber(first + 1, 0)} to ${showNumber(first + shown, 0)} of ${showNumber(count, 0)}` : "No rows match.";
    dim(previous, !first);
    dim(next, first + shown >= count);
    more.textContent = view.size !== usualSize ? "Show fewer" : count > MOST_ROWS ? `Show ${MOST_ROWS}` : "Show all";
  };
}

function drawCell(cell, column, row, lowest, picks) {
  const value = column.values[row];
  cell.dataset.heading = column.heading;
  if (column.interval) return drawWhiskers(cell, column, row);
  if (column.strip) return drawStrip(cell, value ?? "");
  if (column.kind !== "text") {
    cell.className = column.lowest && value === lowest ? "number lowest" : "number";
    cell.textContent = showNumber(column.percent && known(value) ? 100 * value : value, column.digits, column.signed);
    if (column.bar) add(cell, "i", "bar").style.setProperty("--share", `${(100 * Math.abs(value)) / column.most || 0}%`);
  } else if (column.tones.has(value)) {
    add(cell, "span", `badge ${column.tones.get(value)}`, value);
  } else {
    cell.classList.toggle("long", value?.length > 32);
    cell.classList.toggle("code", !!column.code);
    if (picks && pickable.has(value)) addButton(cell, value, ({ target }) => pick(value, target));
    else cell.textContent = value;
    // A narrow column may break a date from its time, but not at its hyphens.
    const [, day, rest] = /^(\d{4}-\d\d-\d\d)( .*|)$/.exec(value) ?? [];
    if (day) add(empty(cell.firstElementChild ?? cell), "span", "date", day).after(rest);
  }
}

function scaleWhiskers(column, rows) {
  const [values, ...limits] = [column.values, ...column.limits].map((each) => rows.map((row) => each[row]));
  const ends = [values, ...limits].flat();
  // One very wide interval must not flatten the rest: it runs off the scale, and ends in an arrow.
  const reach = Math.max(3 * quantile(ends.map(Math.abs), 0.85), extent(values.map(Math.abs))[1]);
  const [low, high] = extent([0], ends.filter((end) => !(Math.abs(end) > reach)));
  const step = 10 ** Math.floor(Math.log10((high - low) / 2 || 1));
  column.range = low < high ? [Math.floor(low / step) * step, Math.ceil(high / step) * step] : [-1, 1];
  column.header.querySelector(".scale")?.remove();
  const scale = add(column.header, "div", "scale");
  for (const end of column.range) add(scale, "span", "", showNumber(end, clamp(-Math.round(Math.log10(step)), 0, 8)));
}

function drawWhiskers(cell, { values, limits, reasons, range: [from, to] }, row) {
  const [low, high] = limits.map((limit) => limit[row]);
  if (!(known(low) && known(high)) && reasons?.[row]) return Object.assign(cell, { className: "long reason", textContent: `No interval: ${reasons[row]}.` });
  cell.className = "whiskers";
  const at = (value) => `${clamp((100 * (value - from)) / (to - from), 0, 100)}%`;
  const svg = addShape(cell, "svg", {
    role: "img", "aria-label": `${showFigure(values[row])}, from ${showFigure(low)} to ${showFigure(high)}`,
    style: `color: ${colourOf(high < 0 ? 0 : low > 0 ? "alert" : "grey")}`,
  });
  addShape(svg, "line", { x1: at(0), x2: at(0), y1: -5, y2: 21, class: "zero" });
  if (known(low) && known(high)) {
    addShape(svg, "line", { x1: at(low), x2: at(high), y1: 8, y2: 8 });
    for (const end of [low, high]) addShape(addShape(svg, "svg", { x: at(end) }), "path", { d: end < from ? "M5 4l-5 4l5 4" : end > to ? "M-5 4l5 4l-5 4" : "M0 4v8" });
  }
  if (known(values[row])) addShape(svg, "circle", { cx: at(values[row]), cy: 8, r: 3 });
}

function drawStrip(cell, digits) {
  const shade = (digit) => (digit === 0 ? "var(--wash)" : digit === 9 ? colourOf(5) : `color-mix(in srgb, ${colourOf(4)} ${(digit - 1) * 14}%, var(--hot))`);
  const stops = Array.from(digits, (digit, index) => `${shade(+digit)} 0 ${(100 * (index + 1)) / digits.length}%`);
  cell.className = "strip";
  add(cell, "i").style.background = `linear-gradient(to right, ${stops})`;
}
