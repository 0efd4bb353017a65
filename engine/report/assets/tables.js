// Tables that sort, search and page. Only the rows in view become elements.

const WHISKER_WIDTH = 190;
const BAR_WIDTH = 80;
const SPARE_ROWS = 5; // are not worth a second page
const PRINTED_ROWS = 50;
const textOrder = new Intl.Collator("en", { numeric: true }).compare;

function drawTable(parent, table) {
  const root = add(parent, "div", "table");
  add(root, "h3", "", table.title);
  const data = new Map(table.frame.map(([name, { kind, words, values }]) =>
    [name, { kind, values: words ? values.map((code) => words[code] ?? null) : values }]));
  const columns = table.columns.map((column) => ({ ...column, ...data.get(column.name), tones: new Map(column.tones) }));
  const all = d3.range(columns[0]?.values.length ?? 0);
  if (!all.length) return add(root, "p", "note", table.empty);
  for (const column of columns) column.digits ??= column.percent ? 1 : column.kind === "real" ? decimalsFor(column.values) : 0;

  if (all.length <= table.page_size + SPARE_ROWS) table.page_size = all.length;
  const view = { page: 0, size: table.page_size, query: "", filters: new Map(), sort: null, direction: 1 };
  const change = (update) => { Object.assign(view, { page: 0 }, update); refresh(); };
  addTableControls(add(root, "div", "controls"), table, data, all.length, view, change);
  const element = add(add(root, "div", "scroll"), "table");
  const [head, body] = [add(add(element, "thead"), "tr"), add(element, "tbody")];
  const pager = add(root, "div", "controls");
  add(root, "p", "note", table.note);
  for (const column of columns) {
    column.header = add(head, "th", column.kind === "text" || column.interval ? "" : column.bar ? "number barred" : "number");
    const button = add(column.header, "button");
    add(button, "span", "", column.label ?? column.name);
    if (column.unit || column.percent) add(button, "small", "", column.unit || "%");
    button.onclick = () => change({ sort: column, direction: view.sort === column ? -view.direction : 1 });
  }

  function refresh() {
    const rows = chosenRows(all, columns, view);
    const shown = rows.slice(view.page * view.size, (view.page + 1) * view.size);
    for (const column of columns) {
      column.header.ariaSort = view.sort !== column ? null : view.direction > 0 ? "ascending" : "descending";
      if (column.bar) column.scale = d3.scale.linear().domain([0, d3.max(column.values, Math.abs) || 1]).range([0, BAR_WIDTH]);
      if (column.interval) scaleWhiskers(column, column.interval.map((name) => data.get(name).values), shown);
    }
    body.replaceChildren();
    for (const row of shown) {
      const line = add(body, "tr");
      const lowest = d3.min(columns.filter((column) => column.lowest), (column) => column.values[row]);
      for (const column of columns) drawCell(add(line, "td"), column, row, lowest, column.name === table.picks);
    }
    pager.replaceChildren();
    if (all.length > table.page_size || !rows.length) drawPager(pager, rows.length, view, change);
  }
  refresh();
  root.onprint = () => view.page || view.size >= PRINTED_ROWS || change({ size: PRINTED_ROWS });
}

function addTableControls(controls, table, data, count, view, change) {
  if (count > table.page_size) {
    const search = Object.assign(add(controls, "input"), { type: "search", placeholder: "Search", ariaLabel: "Search" });
    search.oninput = () => change({ query: search.value.trim().toLowerCase() });
  }
  for (const name of table.filters) {
    const { values } = data.get(name);
    const choices = [...new Set(values)].filter((value) => value != null);
    if (new Set(values).size < 2) continue;
    const label = table.columns.find((column) => column.name === name)?.label ?? name;
    addSelect(controls, label, ["any", ...choices], (index) => {
      view.filters.set(name, (row) => !index || values[row] === choices[index - 1]);
      change({});
    });
  }
}

function chosenRows(all, columns, { query, filters, sort, direction }) {
  const searched = columns.filter((column) => column.kind === "text" && !column.strip && !column.folded);
  const tests = [...filters.values(), (row) => !query || searched.some(({ values }) => values[row]?.toLowerCase().includes(query))];
  const rows = all.filter((row) => tests.every((test) => test(row)));
  if (!sort) return rows;
  const { values, kind } = sort;
  const absent = (row) => (kind === "text" ? values[row] == null : !known(values[row]));
  const order = kind === "text" ? textOrder : d3.ascending;
  return rows.sort((a, b) => (absent(a) || absent(b) ? absent(a) - absent(b) : direction * order(values[a], values[b])));
}

function drawPager(pager, count, view, change) {
  const [first, last] = [view.page * view.size, Math.min(count, (view.page + 1) * view.size)];
  const button = (label, disabled, update) => Object.assign(add(pager, "button", "", label), { disabled, onclick: () => change(update) });
  add(pager, "span", "", count ? `Rows ${showTick(first + 1)} to ${showTick(last)} of ${showTick(count)}` : "No rows match.");
  button("Previous", !first, { page: view.page - 1 });
  button("Next", last >= count, { page: view.page + 1 });
  if (view.size < Math.min(count, 200)) button(count > 200 ? "Show 200" : "Show all", false, { size: 200 });
}

function drawCell(cell, column, row, lowest, picks) {
  const value = column.values[row];
  if (column.interval) return drawWhiskers(cell, column, row);
  if (column.strip) return drawStrip(cell, value ?? "");
  if (column.kind !== "text") {
    cell.className = column.lowest && value === lowest ? "number lowest" : "number";
    cell.textContent = showNumber(column.percent && known(value) ? 100 * value : value, column.digits, column.signed);
    if (column.bar) miniature(cell, BAR_WIDTH, 10).append("rect")
      .attr({ width: known(value) ? column.scale(Math.abs(value)) : 0, height: 10, rx: 1, fill: "#8fbfdf" });
  } else if (column.tones.has(value)) {
    add(cell, "span", `badge ${column.tones.get(value)}`, value);
  } else if (column.folded) {
    if (value == null) return;
    const details = add(cell, "details");
    add(details, "summary", "", "Show");
    add(details, "p", "code", value);
  } else {
    cell.classList.toggle("long", value?.length > 32);
    cell.classList.toggle("code", !!column.code);
    if (picks && canPick(value)) add(cell, "button", "", value).onclick = () => pick(value);
    else cell.textContent = value;
  }
}

const miniature = (parent, width, height) => d3.select(parent).append("svg").attr({ width, height, viewBox: `0 0 ${width} ${height}` });

function scaleWhiskers(column, limits, rows) {
  const ends = [column.values, ...limits].flatMap((values) => rows.map((row) => values[row])).filter(known);
  // One very wide interval must not flatten the rest: it runs off the scale, and ends in an arrow.
  const reach = Math.max(3 * d3.quantile(ends.map(Math.abs).sort(d3.ascending), 0.85), d3.max(rows, (row) => Math.abs(column.values[row])));
  const [low, high] = d3.extent([0, ...ends.filter((end) => !(Math.abs(end) > reach))]);
  column.limits = limits;
  column.scale = d3.scale.linear().domain(low < high ? [low, high] : [-1, 1]).range([10, WHISKER_WIDTH - 10]).nice(4).clamp(true);
  column.header.querySelector("div")?.remove();
  miniature(add(column.header, "div"), WHISKER_WIDTH, 14).selectAll("text").data(column.scale.ticks(3)).enter()
    .append("text").attr({ x: column.scale, y: 12, "text-anchor": "middle" }).text(showTick);
}

function drawWhiskers(cell, { values, limits, scale }, row) {
  const [low, high] = limits.map((limit) => limit[row]);
  const colour = colourOf(high < 0 ? 0 : low > 0 ? "alert" : "grey");
  const svg = miniature(cell, WHISKER_WIDTH, 16).attr("class", "whiskers");
  svg.append("line").attr({ x1: scale(0), x2: scale(0), y1: -9, y2: 25, class: "base" });
  const cap = (end, inward) => (end < scale.domain()[0] || end > scale.domain()[1] ? `M${scale(end) + inward} 4l${-inward} 4l${inward} 4` : `M${scale(end)} 4v8`);
  if (known(low) && known(high)) svg.append("path").attr({ d: `M${scale(low)} 8H${scale(high)}${cap(low, 5)}${cap(high, -5)}`, stroke: colour, "stroke-width": 1.6, fill: "none" });
  if (known(values[row])) svg.append("circle").attr({ cx: scale(values[row]), cy: 8, r: 3.5, fill: colour });
}

function drawStrip(cell, shades) {
  const width = 180 / shades.length;
  const shade = d3.scale.linear().domain([0, 1, 8, 9]).range(["#eceff3", "#b03a00", "#f3c761", "#5ea3d0"]);
  miniature(cell, 180, 12).attr("shape-rendering", "crispEdges").selectAll("rect").data([...shades]).enter()
    .append("rect").attr({ x: (_, index) => index * width, width, height: 12, fill: (digit) => shade(+digit) });
}
