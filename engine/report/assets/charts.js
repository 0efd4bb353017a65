// Charts as SVG, drawn at the width they are shown at.

const MICROSECONDS = 1000; // in the millisecond that D3 counts
const showTimeTick = d3.time.format.utc.multi([
  ["%H:%M", (date) => date.getUTCHours() || date.getUTCMinutes()],
  ["%-d %b", (date) => date.getUTCDate() !== 1],
  ["%b", (date) => date.getUTCMonth()],
  ["%Y", () => true],
]);
const showTime = (time) => d3.time.format.utc("%a %Y-%m-%d %H:%M")(new Date(time / MICROSECONDS));
const valuesOf = (mark, keys) => keys.flatMap((key) => (mark[key] == null ? [] : mark[key].length == null ? [mark[key]] : Array.from(mark[key])));
let clipCount = 0;

function drawChart(parent, chart) {
  const figure = add(parent, "figure", chart.half ? "half" : "");
  add(figure, "h3", "", chart.title);
  const legend = add(figure, "div", "legend");
  const svg = d3.select(figure).append("svg").attr({ role: "img", "aria-label": chart.title, class: "chart" });
  const tip = Object.assign(add(figure, "div", "tip"), { hidden: true });
  add(figure, "p", "note", chart.note);
  let turn = 0;
  for (const mark of chart.marks) {
    mark.colour ??= turn++;
    mark.listed ??= !mark.hidden;
  }
  let width;
  const redraw = () => {
    width = figure.clientWidth;
    drawLegend(legend, chart.marks, redraw);
    if (width) plot(svg, chart, width, tip);
  };
  redraw();
  new ResizeObserver(() => width !== figure.clientWidth && requestAnimationFrame(redraw)).observe(figure);
}

function drawLegend(legend, marks, redraw) {
  legend.replaceChildren();
  const named = marks.filter((mark) => mark.name);
  if (named.length < 2 && named[0]?.type !== "Spans" && named[0]?.type !== "Rule") return;
  for (const mark of named.filter((mark) => mark.listed)) {
    const button = Object.assign(add(legend, "button"), { ariaPressed: !mark.hidden });
    const key = miniature(button, 20, 10);
    if (mark.type === "Line" || mark.type === "Rule") key.append("path").attr({ d: "M0 5H20", ...stroke(mark) });
    else if (mark.type !== "Points") key.append("rect").attr({ width: 20, height: 10, ...fill(mark) });
    if (mark.type === "Points" || mark.dots) key.append("path").attr({ d: shapeOf(mark, 36), transform: "translate(10,5)", fill: colourOf(mark.colour) });
    add(button, "span", "", mark.name);
    button.onclick = () => { mark.hidden = !mark.hidden; redraw(); };
  }
  const others = named.filter((mark) => !mark.listed);
  if (others.length) addSelect(legend, "", [`${others.length} more…`, ...others.map((mark) => mark.name)], (index) => {
    Object.assign(others[index - 1], { hidden: false, listed: true });
    redraw();
  }).ariaLabel = "Add a line";
}

const stroke = (mark) => ({
  fill: "none",
  stroke: colourOf(mark.colour),
  "stroke-width": mark.type === "Rule" || mark.x.length > 150 ? 1.2 : 1.9,
  "stroke-linejoin": "round",
  "stroke-dasharray": mark.dashed || mark.type === "Rule" ? "5 4" : dashOf(mark.colour),
});
const fill = (mark) => ({ fill: colourOf(mark.colour), "fill-opacity": mark.opacity ?? (mark.type === "Bars" ? 0.8 : 0.28) });
const barStep = (mark) => (mark.x.length > 1 ? Math.abs(mark.x[1] - mark.x[0]) : 1);

function extent(values, axis) {
  if (axis.categories) return [-0.5, axis.categories.length - 0.5];
  const [low = 0, high = 1] = d3.extent([...values, ...axis.include].filter(known));
  const margin = low < high ? 0 : axis.time ? 3.6e9 : Math.abs(low) / 10 || 1;
  return [low - margin, high + margin];
}

// The scale of an axis, with its ticks and their labels; `room` is the pixels that a label needs.
function layOut(axis, domain, range, room) {
  const scale = d3.scale.linear().domain(domain).range(range);
  const length = Math.abs(range[1] - range[0]);
  const count = Math.max(2, Math.floor(length / room));
  if (axis.categories) {
    const every = Math.ceil((axis.categories.length * (7 * d3.max(axis.categories, (name) => name.length) + 12)) / length);
    return { scale, ticks: d3.range(0, axis.categories.length, every), show: (index) => axis.categories[index] };
  }
  if (axis.ticks) return { scale: scale.domain(d3.extent([...domain, ...axis.ticks])), ticks: axis.ticks, show: showTick };
  if (!axis.time) {
    const ticks = scale.nice(count).ticks(count);
    const digits = d3.max(ticks, (tick) => showTick(tick).split(".")[1]?.length ?? 0);
    return { scale, ticks, show: (tick) => showNumber(+tick.toFixed(digits), digits) };
  }
  const dates = d3.time.scale.utc().domain(domain.map((time) => time / MICROSECONDS)).ticks(count);
  const daily = dates.length > 1 && dates[1] - dates[0] < 27 * 864e5;
  const show = (date) => (daily && !(date % 864e5) ? d3.time.format.utc("%-d %b")(date) : showTimeTick(date));
  // Ticks every second day start again each month, and would collide there.
  const ticks = dates.map((date) => date * MICROSECONDS).filter((time, i, times) => !(scale(times[i + 1]) - scale(time) < 40));
  return { scale, ticks, show: (time) => show(new Date(time / MICROSECONDS)) };
}

function plot(svg, chart, width, tip) {
  const { height } = chart;
  const marks = chart.marks.filter((mark) => !mark.hidden);
  const bars = marks.filter((mark) => mark.type === "Bars");
  const [top, bottom, right] = [8, height - 42, width - 14];
  const ys = marks.flatMap((mark) => valuesOf(mark, ["y", "low", "high"])).concat(bars.length ? [0] : []);
  const y = layOut(chart.y, extent(ys, chart.y), [bottom, top], 45);
  const left = 30 + 7 * d3.max([2, ...y.ticks.map((tick) => y.show(tick).length)]);
  const edges = bars.flatMap((mark) => [d3.min(mark.x) - barStep(mark) / 2, d3.max(mark.x) + barStep(mark) / 2]);
  const xs = marks.flatMap((mark) => valuesOf(mark, ["x"])).concat(edges);
  const x = layOut(chart.x, extent(xs, chart.x), [left, right], 80);

  svg.attr("viewBox", `0 0 ${width} ${height}`).selectAll("*").remove();
  const axis = ({ scale, ticks, show }) => d3.svg.axis().scale(scale).tickValues(ticks).tickFormat(show);
  svg.append("g").attr({ class: "axis y", transform: `translate(${left},0)` }).call(axis(y).orient("left").tickSize(left - right).tickPadding(6));
  svg.append("g").attr({ class: "axis x", transform: `translate(0,${bottom})` }).call(axis(x).tickSize(4));
  svg.append("line").attr({ class: "base", x1: left, x2: right, y1: bottom, y2: bottom });
  const title = (text, transform) => svg.append("text").attr({ class: "title", "text-anchor": "middle", transform }).text(text);
  title(chart.x.label, `translate(${(left + right) / 2},${height - 6})`);
  title(chart.y.label, `translate(12,${(top + bottom) / 2}) rotate(-90)`);
  const clip = `clip-${++clipCount}`;
  svg.append("clipPath").attr("id", clip).append("rect").attr({ x: left - 4, y: top - 4, width: right - left + 8, height: bottom - top + 8 });
  for (const mark of marks) MARKS[mark.type](svg.append("g").attr({ class: "mark", "clip-path": `url(#${clip})` }), mark, x.scale, y.scale);
  followPointer(svg, chart, marks, x.scale, y.scale, tip);
}

const present = (mark) => d3.range(mark.x.length).filter((i) => known(mark.x[i]) && known(mark.y[i]));

// Each colour has a shape of its own, for readers and printers without colour.
const SHAPES = ["circle", "square", "triangle-up", "diamond", "triangle-down", "cross", "circle"];
const shapeOf = (mark, area) => d3.svg.symbol().type(SHAPES[mark.colour % SHAPES.length] ?? "circle").size(area)();

function drawDots(group, mark, x, y, indices, area) {
  return group.selectAll(".dot").data(indices).enter().append("path").attr({
    class: "dot", d: shapeOf(mark, area), transform: (i) => `translate(${x(mark.x[i])},${y(mark.y[i])})`, fill: colourOf(mark.colour),
  });
}

const MARKS = {
  Line(group, mark, x, y) {
    const line = d3.svg.line().defined((i) => known(mark.x[i]) && known(mark.y[i])).x((i) => x(mark.x[i])).y((i) => y(mark.y[i]));
    group.append("path").attr({ d: line(d3.range(mark.x.length)), ...stroke(mark) });
    const alone = (i) => !known(mark.y[i - 1]) && !known(mark.y[i + 1]);
    drawDots(group, mark, x, y, present(mark).filter((i) => mark.dots || alone(i)), mark.dots ? 30 : 8);
  },
  Band(group, mark, x, y) {
    const area = d3.svg.area().defined((i) => known(mark.low[i]) && known(mark.high[i]))
      .x((i) => x(mark.x[i])).y0((i) => y(mark.low[i])).y1((i) => y(mark.high[i]));
    group.append("path").attr({ d: area(d3.range(mark.x.length)), ...fill(mark) });
  },
  Points(group, mark, x, y) {
    const many = mark.x.length > 200;
    drawDots(group, mark, x, y, present(mark), many ? 11 : 42).attr("fill-opacity", many ? 0.45 : 0.85);
  },
  Bars(group, mark, x, y) {
    const width = Math.max(1, 0.86 * (x(barStep(mark)) - x(0)));
    group.selectAll("rect").data(present(mark)).enter().append("rect").attr({
      x: (i) => x(mark.x[i]) - width / 2, width, y: (i) => y(Math.max(0, mark.y[i])), height: (i) => Math.abs(y(mark.y[i]) - y(0)), ...fill(mark),
    });
  },
  Spans(group, mark, x, y) {
    const [bottom, top] = y.range();
    group.selectAll("rect").data(d3.range(mark.start.length)).enter().append("rect").attr({
      x: (i) => x(mark.start[i]), width: (i) => Math.max(2, x(mark.end[i]) - x(mark.start[i])), y: top, height: bottom - top, ...fill(mark),
    });
  },
  Rule(group, mark, x, y) {
    if (!known(mark.x) && !known(mark.y)) return;
    const [[x1, x2], [y1, y2]] = known(mark.x) ? [[x(mark.x), x(mark.x)], y.range()] : [x.range(), [y(mark.y), y(mark.y)]];
    group.append("line").attr({ x1, x2, y1, y2, ...stroke(mark) });
  },
};

function followPointer(svg, chart, marks, x, y, tip) {
  const cursor = svg.append("line").attr({ class: "base", y1: y.range()[0], y2: y.range()[1], visibility: "hidden" });
  const traced = marks.filter((mark) => mark.x?.length);
  const figures = (value) => (known(value) ? showTick(+value.toPrecision(4)) : "–");
  const hide = () => { tip.hidden = true; cursor.attr("visibility", "hidden"); };
  svg.on("pointerleave", hide).on("pointermove", () => {
    const [px, py] = d3.mouse(svg.node());
    const nearest = traced.map((mark) => {
      const distance = (i) => Math.hypot(x(mark.x[i]) - px, mark.type === "Points" ? y(mark.y[i]) - py : 0);
      const i = d3.range(mark.x.length).reduce((best, next) => (distance(next) < distance(best) || isNaN(distance(best)) ? next : best));
      return { mark, i, distance: distance(i) };
    }).filter(({ distance }) => distance < 60);
    if (!nearest.length) return hide();
    const closest = nearest.reduce((a, b) => (b.distance < a.distance ? b : a));
    const at = closest.mark.x[closest.i];
    const lines = nearest.filter(({ mark, i }) => mark.x[i] === at).map(({ mark, i }) =>
      `${mark.labels?.[i] ?? (mark.name || chart.y.label)}: ${mark.y ? figures(mark.y[i]) : `${figures(mark.low[i])} to ${figures(mark.high[i])}`}`);
    tip.textContent = [chart.x.time ? showTime(at) : chart.x.categories?.[at] ?? `${chart.x.label}: ${figures(at)}`, ...lines].join("\n");
    tip.hidden = false;
    const flipped = x(at) > d3.mean(x.range());
    Object.assign(tip.style, { left: `${flipped ? x(at) - tip.offsetWidth - 12 : x(at) + 12}px`, top: "56px" });
    cursor.attr({ x1: x(at), x2: x(at), visibility: "visible" });
  });
}
