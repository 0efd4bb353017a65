// A chart's figure: its legend, and zooming and reading it by mouse, touch and keyboard. Plotly draws it.

const FEWEST_TO_ZOOM = 30; // values
const MOST_KEY_STEPS = 200; // of the arrow keys, across one view
const NARROWEST = 150; // pixels in which axes can be laid out
const KEYS_HELP = "Arrow keys read the values. Plus and minus zoom, Shift with an arrow pans, and 0 shows it all.";

class Figure {
  constructor(parent, chart) {
    this.root = add(parent, "figure", chart.half ? "half" : "");
    const heading = add(this.root, "div", "heading");
    [this.title, this.tools] = [add(heading, "h3"), add(heading, "div", "tools")];
    this.legend = add(this.root, "div", "legend");
    this.plot = Object.assign(add(this.root, "div", "plot"), { tabIndex: 0, role: "application", ariaRoleDescription: "chart", ariaDescription: KEYS_HELP });
    this.spoken = Object.assign(add(this.root, "p", "unseen"), { ariaLive: "polite" });
    add(this.root, "p", "note keys", KEYS_HELP);
    this.note = add(this.root, "p", "note");
    this.hidden = new Map(); // the reader's choices, by the mark's name
    addButton(this.tools, "+", () => this.zoom(0.4), "Zoom in");
    this.whenZoomed = [
      addButton(this.tools, "−", () => this.zoom(2.5), "Zoom out"),
      addButton(this.tools, "‹", () => this.zoom(1, -0.5), "Pan left"),
      addButton(this.tools, "›", () => this.zoom(1, 0.5), "Pan right"),
      addButton(this.tools, "All", () => this.setView(null), "Show it all"),
    ];
    this.plot.onkeydown = (event) => this.press(event);
    this.plot.onblur = () => this.plot.layout && Plotly.Fx.unhover(this.plot);
    this.followPinches();
    this.root.refit = () => this.draw();
    // A map shows only the rows that the table of its section has kept.
    if (chart.map) parent.addEventListener("filtered", ({ detail }) => {
      for (const mark of chart.marks) mark.skips = (label) => !detail.has(label);
      this.draw();
    });
    this.show(chart);
  }

  // Shows a chart in place of the last one, keeping the reader's choice of lines, and the zoom if asked.
  show(chart, keepView) {
    this.chart = chart;
    this.title.textContent = this.plot.ariaLabel = chart.title;
    this.note.textContent = chart.note ?? "";
    this.plot.style.height = `${chart.height}px`;
    this.tools.hidden = !(chart.x.time || chart.map || chart.marks.some((mark) => mark.x?.length >= FEWEST_TO_ZOOM && !chart.x.categories));
    let turn = 0;
    for (const mark of chart.marks) mark.colour ??= turn++;
    if (!keepView) this.view = this.cursor = null;
    this.drawLegend();
    this.draw();
  }

  isHidden(mark) {
    return this.hidden.get(mark.name) ?? !!mark.hidden;
  }

  drawLegend() {
    this.legend.replaceChildren();
    for (const mark of this.chart.marks.filter((mark) => mark.shades)) mark.shadeOf = addShadeKey(this.legend, mark.shades, mark.name);
    const named = this.chart.marks.filter((mark) => mark.name && !mark.shades);
    if (named.length < 2 && named[0]?.type !== "Spans" && named[0]?.type !== "Rule") return;
    const unlisted = named.filter((mark) => mark.hidden && !this.hidden.has(mark.name));
    const toggle = (mark) => {
      this.hidden.set(mark.name, !this.isHidden(mark));
      this.drawLegend();
      mark.button.focus();
      this.draw();
    };
    for (const mark of named.filter((mark) => !unlisted.includes(mark))) {
      mark.button = Object.assign(addButton(this.legend, "", () => toggle(mark)), { ariaPressed: !this.isHidden(mark) });
      drawKey(addShape(mark.button, "svg", { width: 22, height: 12, "aria-hidden": true, style: `color: ${colourOf(mark.colour)}` }), mark);
      add(mark.button, "span", "", mark.name);
    }
    if (!unlisted.length) return;
    addSelect(this.legend, "", [`${unlisted.length} more…`, ...unlisted.map((mark) => mark.name)], (index) => toggle(unlisted[index - 1])).ariaLabel = "Add a line";
  }

  draw() {
    const { chart, plot } = this;
    if (!window.Plotly || plot.clientWidth < NARROWEST) return;
    const marks = (this.marks = chart.marks.filter((mark) => !this.isHidden(mark)));
    this.whole = { x: wholeRangeOfX(chart, marks) };
    if (chart.map) this.whole = toScale(this.whole.x, rangeOfY(chart, marks, this.whole.x), (plot.clientWidth - 70) / (chart.height - 50));
    const { x, y = rangeOfY(chart, marks, x) } = this.view ?? this.whole;
    // A finger must be able to scroll the page from a chart, so it drags the chart only once that is zoomed.
    const drag = this.tools.hidden ? false : matchMedia("(pointer: coarse)").matches ? !!this.view && "pan" : chart.map ? "pan" : "zoom";
    const first = !this.frame;
    this.frame = { x, y, drag, width: plot.clientWidth, zooms: !this.tools.hidden };
    Plotly.react(plot, plotlyFigure(chart, marks, this.frame));
    for (const button of this.whenZoomed) dim(button, !this.view);
    if (!first) return;
    plot.on("plotly_relayout", () => {
      const rangeOf = (name) => plot.layout[`${name}axis`].range.map((end) => decode(this.chart[name], end));
      this.setView({ x: rangeOf("x"), y: this.chart.map ? rangeOf("y") : undefined });
    });
    plot.on("plotly_doubleclick", () => this.pinched || setTimeout(() => this.setView(null)));
    // Choosing may scroll the page. It waits, or the click that follows a tap would land on something else.
    plot.on("plotly_click", ({ points: [point] }) => this.pinched || setTimeout(() => this.choose(decode(this.chart.x, point.x), point.customdata), 100));
  }

  setView(view) {
    const [[from, to], length] = [this.whole?.x ?? [], view && view.x[1] - view.x[0]];
    const start = view && clamp(view.x[0], from, to - length);
    this.view = length < 0.999 * (to - from) && view ? { ...view, x: [start, start + length] } : null;
    this.draw();
  }

  // Scales the view about `centre`, and moves it by a share of its length.
  zoom(factor, move = 0, centre = this.cursor?.x ?? this.chart.centre) {
    if (!this.frame?.zooms) return;
    const scaled = ([from, to], at, shift) => {
      const middle = at > from && at < to && factor < 1 ? at : (from + to) / 2;
      const half = Math.max((factor * (to - from)) / 2, this.chart.x.time ? DAY / 48 : 0);
      return [middle - half, middle + half].map((end) => end + shift * (to - from));
    };
    this.setView({ x: scaled(this.frame.x, centre, move), y: this.chart.map ? scaled(this.frame.y, this.cursor?.y, 0) : undefined });
  }

  // Plotly drags and taps by touch, but has no pinch on these axes.
  followPinches() {
    const spread = ({ touches: [a, b] }) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    let before;
    for (const type of ["touchstart", "touchmove"]) {
      this.plot.addEventListener(type, (event) => {
        if (type === "touchstart") this.pinched = event.touches.length > 1; // Plotly takes the end of one for a tap
        if (event.touches.length !== 2 || !this.frame?.zooms) return;
        event.preventDefault();
        event.stopPropagation();
        if (type === "touchmove") this.zoom(before / spread(event), 0, NaN);
        before = spread(event);
      }, { capture: true, passive: false });
    }
  }

  choose(x, label) {
    if (this.chart.onChoose) this.chart.onChoose(x);
    else if (typeof label === "string") pick(label, this.plot);
  }

  press(event) {
    if (!this.frame || event.ctrlKey || event.metaKey || event.altKey) return;
    const arrow = (direction) => () => (event.shiftKey ? this.zoom(1, direction / 2) : this.read(direction));
    const action = {
      ArrowLeft: arrow(-1), ArrowRight: arrow(1), "+": () => this.zoom(0.4), "=": () => this.zoom(0.4), "-": () => this.zoom(2.5),
      0: () => this.setView(null), Enter: () => this.cursor && this.choose(this.cursor.x, this.cursor.label),
    }[event.key];
    if (action) event.preventDefault(), action();
  }

  // Moves the tooltip to the next value in view, and says it to a screen reader.
  read(direction) {
    const { plot, chart, frame } = this;
    const scattered = plot.layout.hovermode === "closest";
    const all = plot.data.flatMap((trace, curveNumber) => (trace.hoverinfo === "skip" || (scattered && trace.mode !== "markers") ? [] :
      trace.x.flatMap((x, pointNumber) => (x == null || trace.y[pointNumber] == null ? [] :
        [{ curveNumber, pointNumber, x: decode(chart.x, x), y: trace.y[pointNumber], label: trace.customdata?.[pointNumber] }]))));
    const keyOf = (stop) => (scattered ? `${stop.curveNumber} ${stop.pointNumber}` : stop.x);
    const inView = all.filter(({ x }) => x >= frame.x[0] && x <= frame.x[1]).sort((a, b) => (chart.y.categories ? a.y - b.y : a.x - b.x));
    const stops = [...new Map(inView.map((stop) => [keyOf(stop), stop])).values()];
    if (!stops.length) return;
    const at = this.cursor ? stops.findIndex((stop) => (scattered ? keyOf(stop) === keyOf(this.cursor) : stop.x >= this.cursor.x)) : -1;
    const stride = scattered ? 1 : Math.ceil(stops.length / MOST_KEY_STEPS);
    this.cursor = stops[at < 0 ? 0 : clamp(at + direction * stride, 0, stops.length - 1)];
    const { curveNumber, pointNumber, x } = this.cursor;
    Plotly.Fx.unhover(plot); // or Plotly would put off a tooltip that closely follows another
    Plotly.Fx.hover(plot, scattered ? [{ curveNumber, pointNumber }] : { xval: chart.x.time ? x / MICROSECONDS : x });
    const lines = plot.querySelectorAll(".hoverlayer text:not(:has(.line)), .hoverlayer .line");
    this.spoken.textContent = Array.from(lines, (line) => line.textContent).join(". ");
  }
}

function drawKey(svg, mark) {
  if (mark.type === "Line" || mark.type === "Rule") addShape(svg, "path", { d: "M0 6H22", stroke: "currentColor", "stroke-width": 2, "stroke-dasharray": dashOf(mark)[1] });
  else if (mark.type !== "Points") addShape(svg, "rect", { width: 22, height: 12, fill: "currentColor", "fill-opacity": opacityOf(mark) });
  if (mark.type === "Points" || mark.dots) addShape(svg, "text", { x: 11, y: 9.5, "text-anchor": "middle", "font-size": 10, fill: "currentColor" }).textContent = symbolOf(mark)[1];
}

// Widens a range of longitudes or of latitudes, so that a kilometre is as long either way.
function toScale(x, y, aspect) {
  const shrink = Math.max(Math.cos(((y[0] + y[1]) / 2) * (Math.PI / 180)), 0.1);
  const height = Math.max(y[1] - y[0], ((x[1] - x[0]) * shrink) / aspect);
  const around = ([from, to], length) => [(from + to - length) / 2, (from + to + length) / 2];
  return { x: around(x, (height * aspect) / shrink), y: around(y, height) };
}
