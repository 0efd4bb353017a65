// Turns a chart's marks into Plotly's traces and layout, for one view of it.

const DASHES = [["solid", "none"], ["dash", "7 3"], ["dot", "2 3"], ["dashdot", "9 3 2 3"]]; // in Plotly, and in SVG
// Each colour has a symbol of its own, for readers and printers without colour.
const SYMBOLS = [["circle", "●"], ["square", "■"], ["triangle-up", "▲"], ["diamond", "◆"], ["triangle-down", "▼"], ["cross", "✚"], ["star", "★"]];
const FIGURES = ",.4~r";
const LETTER_WIDTH = 7.5; // pixels, on the generous side, in a tick's label

// Later turns of the palette are dashed.
const dashOf = (mark) => DASHES[mark.dashed || mark.type === "Rule" ? 1 : Math.floor(mark.colour / PALETTE_SIZE) % DASHES.length || 0];
const symbolOf = (mark) => SYMBOLS[mark.colour % SYMBOLS.length || 0];
const opacityOf = (mark) => mark.opacity ?? (mark.type === "Bars" ? 0.8 : 0.28);
const barStep = (mark) => (mark.x.length > 1 ? Math.abs(mark.x[1] - mark.x[0]) : 1);
// Plotly reads tags, entities and %{templates} in its text.
const plain = (text) => String(text).replace(/[&<>%$]/g, (character) => `&#${character.charCodeAt(0)};`);
const paint = (colour) => getComputedStyle(document.documentElement).getPropertyValue(colourOf(colour).slice(4, -1));
const valuesOf = (mark, keys) => keys.filter((key) => mark[key] != null).map((key) => (mark[key].length == null ? [mark[key]] : mark[key]));

function padded(axis, arrays, margin) {
  if (axis.categories) return [-0.5, axis.categories.length - 0.5];
  const [low, high] = extent(...arrays, axis.include ?? [], axis.ticks ?? []);
  if (low > high) return [0, 1];
  const room = low < high ? (high - low) * margin : axis.time ? DAY / 24 : Math.abs(low) / 10 || 1;
  return [low - room, high + room];
}

function wholeRangeOfX(chart, marks) {
  const edges = marks.filter((mark) => mark.type === "Bars").map((mark) => extent(mark.x).map((x, end) => x + (end - 0.5) * barStep(mark)));
  const dotted = marks.some((mark) => mark.type === "Points" || mark.dots);
  return padded(chart.x, [...edges, ...marks.flatMap((mark) => valuesOf(mark, ["x", "x_low", "x_high"]))], dotted ? 0.04 : 0);
}

// The y axis fits whatever is in view.
function rangeOfY(chart, marks, [from, to]) {
  const inView = (mark, values) => (mark.x?.length ? values.filter((_, i) => !(mark.x[i] < from || mark.x[i] > to)) : values);
  const arrays = marks.filter((mark) => !mark.only_if_near).flatMap((mark) => valuesOf(mark, ["y", "low", "high"]).map((values) => inView(mark, values)));
  const [low, high] = padded(chart.y, arrays, 0.35);
  const near = marks.filter((mark) => mark.only_if_near).flatMap((mark) => extent(inView(mark, valuesOf(mark, ["y"])[0]))).filter((y) => y > low && y < high);
  return padded(chart.y, [...arrays, near, marks.some((mark) => mark.type === "Bars") ? [0] : []], 0.06);
}

// The indices to draw of a long line or band: those near the view, and only the extremes of each few pixels.
function thinned(mark, [from, to], width) {
  const all = indices(mark.x.length);
  if (all.length <= width) return all;
  const near = all.filter((i) => !(mark.x[i + 1] < from - (to - from) / 2 || mark.x[i - 1] > to + (to - from) / 2));
  const size = Math.ceil((2.5 * near.filter((i) => mark.x[i] >= from && mark.x[i] <= to).length) / width);
  if (size <= 3) return near;
  const [lows, highs, kept] = [mark.low ?? mark.y, mark.high ?? mark.y, []];
  for (let start = 0; start < near.length; start += size) {
    const group = near.slice(start, start + size);
    const low = group.reduce((best, i) => (lows[i] < lows[best] || !known(lows[best]) ? i : best));
    const high = group.reduce((best, i) => (highs[i] > highs[best] || !known(highs[best]) ? i : best));
    kept.push(Math.min(low, high), Math.max(low, high));
  }
  return kept;
}

// Where a local clock goes back, an index with no value breaks the line, which would otherwise run backwards.
function pointsToDraw(mark, frame) {
  return thinned(mark, frame.x, frame.width).flatMap((i) => (frame.chart.x.time && mark.x[i] <= mark.x[i - 1] ? [-1, i] : [i]));
}

// `frame` has the view: its ranges `x` and `y`, its `width`, and `atX` and `atY`, which give values in Plotly's form.
const TRACES = {
  Line(mark, frame) {
    const shown = pointsToDraw(mark, frame);
    const y = shown.map((i) => mark.y[i]);
    const sizes = y.map((value, i) => (mark.dots ? 7 : known(value) && !known(y[i - 1]) && !known(y[i + 1]) ? 4 : 0));
    const color = paint(mark.colour);
    return [{
      x: shown.map((i) => frame.atX(mark.x[i])), y: y.map(frame.atY), mode: sizes.some(Boolean) ? "lines+markers" : "lines", opacity: mark.opacity,
      line: { color, width: shown.length > frame.width / 2 ? 0.8 : shown.length > 150 ? 1.2 : 2, dash: dashOf(mark)[0] },
      marker: { color, size: mark.dots ? 7 : sizes, symbol: symbolOf(mark)[0], opacity: 1, line: { width: 0 } },
      ...((mark.name && !mark.only_if_near) || frame.alone ? { hovertemplate: `%{y:${FIGURES}}` } : { hoverinfo: "skip" }),
    }];
  },
  Band(mark, frame) {
    const shown = pointsToDraw(mark, frame);
    const [x, y, times] = [[], [], shown.map((i) => frame.atX(mark.x[i]))];
    let stretch = [];
    for (const [place, i] of [...shown, -1].entries()) { // one polygon for each stretch without a gap
      if (known(mark.low[i]) && known(mark.high[i])) stretch.push(place);
      else if (stretch.length) {
        for (const [edge, places] of [[mark.low, stretch], [mark.high, stretch.toReversed()]]) {
          for (const each of places) x.push(times[each]), y.push(edge[shown[each]]);
        }
        x.push(null), y.push(null), stretch = [];
      }
    }
    const [low, high] = [mark.low, mark.high].map((edge) => shown.map((i) => frame.atY(edge[i])));
    return [
      filled(mark, x, y, 0),
      { x: times, y: high, customdata: low, mode: "none", hovertemplate: `%{customdata:${FIGURES}} to %{y:${FIGURES}}` },
    ];
  },
  Points(mark, frame) {
    const shown = indices(mark.x.length).filter((i) => known(mark.x[i]) && known(mark.y[i]) && !mark.skips?.(mark.labels[i]));
    const of = (values) => shown.map((i) => values[i]);
    const [many, color] = [shown.length > 200, paint(mark.colour)];
    const shades = mark.shades && { color: of(mark.shades).map(mark.shadeOf), cmin: 0, cmax: 1, colorscale: [[0, paint("cold")], [1, paint("hot")]] };
    const limits = mark.x_low && { array: shown.map((i) => mark.x_high[i] - mark.x[i]), arrayminus: shown.map((i) => mark.x[i] - mark.x_low[i]) };
    const place = (axis, value) => `${axis.label}: ${axis.time ? isoTime(value).slice(0, 16) : axis.categories?.[value] ?? showFigure(value)}`;
    const describe = (i) => [
      mark.labels?.[i] ?? mark.name,
      ...(shades ? [`${mark.name}: ${showFigure(mark.shades[i])}`] : [place(frame.chart.y, mark.y[i]), place(frame.chart.x, mark.x[i])]),
      limits && `from ${showFigure(mark.x_low[i])} to ${showFigure(mark.x_high[i])}`,
    ];
    return [{
      x: of(mark.x).map(frame.atX), y: of(mark.y).map(frame.atY), mode: "markers", customdata: mark.labels && of(mark.labels),
      hoverinfo: "text", hovertext: shown.map((i) => describe(i).filter(Boolean).map(plain).join("<br>")),
      marker: {
        color, size: (many ? 5 : 9) + (shades ? 3 : 0), symbol: symbolOf(mark)[0], opacity: many && !shades ? 0.5 : 0.9, ...shades,
        line: { width: shades ? 0.6 : 0, color: paint("grey") },
      },
      ...(limits && { error_x: { ...limits, color, thickness: 1.5, width: 3 } }),
    }];
  },
  Bars: (mark, frame) => [{
    type: "bar", x: Array.from(mark.x, frame.atX), y: Array.from(mark.y, frame.atY), marker: { color: paint(mark.colour) },
    opacity: opacityOf(mark), hovertemplate: `%{y:${FIGURES}}`,
  }],
  Spans(mark, frame) {
    const x = Array.from(mark.start).flatMap((start, i) => [start, start, mark.end[i], mark.end[i], NaN]).map(frame.atX);
    return [filled(mark, x, Array.from(mark.start).flatMap(() => [...frame.y, ...frame.y.toReversed(), null]), 1.5)];
  },
  Rule(mark, frame) {
    const [x, y] = known(mark.x) ? [[mark.x, mark.x], frame.y] : [frame.x, [mark.y, mark.y]];
    return [{ x: x.map(frame.atX), y: y.map(frame.atY), mode: "lines", line: { color: paint(mark.colour), width: 1.3, dash: "dash" }, hoverinfo: "skip" }];
  },
};

function filled(mark, x, y, width) {
  const color = paint(mark.colour);
  return { x, y, mode: "lines", fill: "toself", fillcolor: color, line: { color, width }, opacity: opacityOf(mark), hoverinfo: "skip" };
}

// Plotly would read a number on a time axis in the reader's own zone, so times go as text.
const encoderOf = (axis) => (value) => (!known(value) ? null : axis.time ? isoTime(value) : value);
const decode = (axis, value) => (axis.time ? Date.parse(`${value.replace(" ", "T")}${value.length > 13 ? "" : value.length > 10 ? ":00" : "T00:00"}Z`) * MICROSECONDS : value);

// Ids tend to differ at their ends, so the middle goes. The tooltip has the whole name.
function shortened(text, pixels) {
  const half = Math.floor(pixels / LETTER_WIDTH / 2);
  return text.length > 2 * half + 1 ? `${text.slice(0, half)}…${text.slice(-half)}` : text;
}

// Left to choose, Plotly can turn labels that barely fit back and forth until it gives up.
function slantOf({ categories }, width) {
  const widest = LETTER_WIDTH * Math.max(...categories.map((name) => name.length));
  return widest * categories.length < width - 60 ? 0 : -60;
}

function layOutAxis(axis, range, fixed, labelWidth = Infinity) {
  const ticks = axis.categories ? { tickvals: indices(axis.categories.length), ticktext: axis.categories.map((name) => plain(shortened(name, labelWidth))) } : axis.ticks && { tickvals: Array.from(axis.ticks) };
  const formats = [[864e5 - 1, "%H:%M\n%a %-d %b %Y"], [27 * 864e5, "%-d %b\n%Y"], [null, "%b\n%Y"]];
  return {
    title: { text: plain(axis.label), font: { color: paint("ink"), size: 12 }, standoff: 8 }, type: axis.time ? "date" : "linear",
    range: range.map(encoderOf(axis)), fixedrange: fixed, automargin: true, zeroline: false, gridcolor: paint("line"),
    exponentformat: "none", separatethousands: true, hoverformat: axis.time ? "%a %Y-%m-%d %H:%M" : FIGURES, ...ticks,
    ...(axis.time && { tickformatstops: formats.map(([most, value]) => ({ dtickrange: [null, most], value })), tickangle: 0 }),
  };
}

function plotlyFigure(chart, marks, frame) {
  const scattered = marks.some((mark) => mark.type === "Points");
  Object.assign(frame, { chart, atX: encoderOf(chart.x), atY: encoderOf(chart.y), alone: marks.filter((mark) => mark.y?.length).length === 1 });
  const data = marks.flatMap((mark) => TRACES[mark.type](mark, frame).map((trace) => ({ name: plain(mark.name || chart.y.label), ...trace })));
  const title = chart.x.time || chart.x.categories ? {} : { unifiedhovertitle: { text: `${plain(chart.x.label)}: %{x}` } };
  // A tooltip must reach no further than half a step, or a line with a gap would give its next value instead.
  const steps = marks.map((mark) => (mark.x?.length ? mark.x.filter((x) => x >= frame.x[0] && x <= frame.x[1]).length : 0));
  const reach = Math.max(3, Math.floor((frame.width - 60) / Math.max(1, ...steps) / 2));
  const layout = {
    width: frame.width, height: chart.height, margin: { t: 6, r: 16, b: 30, l: 30 }, minreducedheight: 20, showlegend: false, barmode: "overlay", bargap: 0.14,
    paper_bgcolor: paint("paper"), plot_bgcolor: paint("paper"), font: { family: getComputedStyle(document.body).fontFamily, size: 11.5, color: paint("soft") },
    hovermode: scattered ? "closest" : "x unified", hoverdistance: scattered ? 30 : reach, dragmode: frame.drag,
    hoverlabel: { bgcolor: paint("paper"), bordercolor: paint("grey"), font: { color: paint("ink"), size: 12 }, namelength: -1 },
    xaxis: {
      ...layOutAxis(chart.x, frame.x, !frame.zooms), ...title, showgrid: scattered, showline: true, linecolor: paint("grey"), ticks: "outside", ticklen: 4,
      tickcolor: paint("grey"), spikecolor: paint("grey"), spikethickness: -1, spikedash: "solid",
      ...(chart.x.categories && { tickangle: slantOf(chart.x, frame.width) }),
    },
    yaxis: layOutAxis(chart.y, chart.y.categories ? frame.y.toReversed() : frame.y, !chart.map, frame.width / 2),
  };
  // The toolbar has a button that uploads the chart, so it stays off.
  return { data, layout, config: { displayModeBar: false, doubleClick: false, showTips: false, showAxisDragHandles: false, typesetMath: false } };
}
