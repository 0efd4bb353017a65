// The part of explain.html that shows one day: choose the day and the arm, and step through the origins.
// `explorer.py` describes the data. A view is one day as forecast from one origin, or by each period's latest.

function drawExplorer(parent, data) {
  const { times, actual, days, day_starts: dayStarts, view_days: viewDays, view_origins: origins, view_starts: viewStarts, arms } = data;
  const state = { day: data.day, arm: 0, step: Infinity };
  const [timeAxis, power] = [{ label: data.time_label, time: true }, { label: `Power (${data.unit})` }];
  const line = (mark, x, y, more) => ({ type: "Line", ...mark, x, y, ...more });
  const viewsOfDay = () => [...indices(viewDays.length).filter((view) => view >= days.length && viewDays[view] === state.day), state.day];
  const choose = (update) => (Object.assign(state, update), refresh(update));
  const goTo = (day) => (day >= 0 && day < days.length && day !== state.day ? choose({ day, step: Infinity }) : null);
  const dayNamed = (name) => days.indexOf((Date.parse(name) * MICROSECONDS) / DAY);

  const overview = add(parent, "div");
  const root = add(parent, "div", "explorer");
  const controls = add(root, "div", "controls");
  const earlier = addButton(controls, "‹", () => goTo(state.day - 1), "Previous day");
  const date = Object.assign(add(controls, "input"), { type: "date", ariaLabel: "Day", min: isoDay(days[0] * DAY), max: isoDay(days.at(-1) * DAY) });
  date.onchange = () => goTo(dayNamed(date.value));
  date.onblur = () => (date.value = isoDay(days[state.day] * DAY)); // or it could name a day that is not shown
  const later = addButton(controls, "›", () => goTo(state.day + 1), "Next day");
  if (arms.length > 1) addSelect(controls, "Arm", arms.map((arm) => arm.name), (arm) => choose({ arm }));
  const stepper = add(controls, "div", "stepper");
  const stepTo = (step) => choose({ step: clamp(step, 0, slider.max) });
  const back = addButton(stepper, "‹", () => stepTo(state.step - 1), "Earlier origin");
  const slider = Object.assign(add(stepper, "input"), { type: "range", min: 0, ariaLabel: "Origin", oninput: () => stepTo(+slider.value) });
  const onward = addButton(stepper, "›", () => stepTo(state.step + 1), "Later origin");
  const originName = add(stepper, "output");
  const blocks = add(root, "div", "blocks");
  const figures = new Map();
  const show = (key, chart, keepView, place = blocks) => (figures.has(key) ? figures.get(key).show(chart, keepView) : figures.set(key, new Figure(place, chart)));
  let tables;

  // The fan of the chosen arm and the medians of the others. `rows` and `periods` cut the part to show from an array of each.
  function forecasts(rows, periods, othersHidden) {
    const [arm, x] = [arms[state.arm], periods(times)];
    return [
      ...data.spans.filter((spans) => spans.start.some((start, i) => start < x.at(-1) && spans.end[i] >= x[0])),
      ...arm.bands.map(([name, low, high], n) => ({ type: "Band", name, x, low: rows(low), high: rows(high), colour: state.arm, opacity: 0.16 + 0.1 * n })),
      ...arms.map((each, n) => line({ name: each.name, colour: n }, x, rows(each.median), { dashed: each !== arm, hidden: each !== arm && (othersHidden || n > 2) })),
      line({ name: "Reading", colour: "ink" }, x, periods(actual)),
      ...data.limits.map(([name, values]) => line({ name, colour: "grey", dashed: true, only_if_near: true }, x, periods(values))),
    ];
  }

  function refresh(update) {
    const [arm, views] = [arms[state.arm], viewsOfDay()];
    const view = views[(state.step = Math.min(state.step, views.length - 1))];
    const [start, stop, midnight] = [dayStarts[state.day], dayStarts[state.day + 1], days[state.day] * DAY];
    const rowsOf = (view) => (values) => values.subarray(viewStarts[view], viewStarts[view] + stop - start);
    const [rows, periods] = [rowsOf(view), (values) => values.subarray(start, stop)];
    const [x, sameDay] = [periods(times), !("day" in update)];
    const originOf = (view) => (view < days.length ? "Latest" : isoTime(origins[view]).slice(0, 16));
    const nameOf = (view) => (view < days.length ? "Latest forecast of each period" : `Forecast at ${originOf(view)}`);
    // The axes hold still while the reader steps through the origins.
    const steady = (axis, ...arrays) => ({ ...axis, include: extent(...views.flatMap((view) => arrays.map(rowsOf(view)))) });
    if (date.value !== isoDay(midnight)) date.value = isoDay(midnight);
    Object.assign(slider, { max: views.length - 1, value: state.step, ariaValueText: (originName.value = nameOf(view)) });
    for (const [button, atEnd] of [[earlier, !state.day], [later, state.day === days.length - 1], [back, !state.step], [onward, view === state.day]]) dim(button, atEnd);

    const others = views.filter((other) => other !== view).map((other) => line({ name: "", colour: state.arm, opacity: 0.18 }, x, rowsOf(other)(arm.median)));
    const hindsight = arm.with_observed_weather ? [line({ name: "With the observed weather", colour: "ink", dashed: true }, x, rows(arm.with_observed_weather))] : [];
    show("day", {
      title: `${showDate(midnight, { dateStyle: "full" })}: ${nameOf(view).toLowerCase()}`, x: timeAxis, height: 340,
      y: steady(power, arm.median, ...(arm.bands[0]?.slice(1) ?? [])), marks: [...others, ...forecasts(rows, periods), ...hindsight],
      note: [
        others.length && "The faint lines are this arm's forecasts from the other origins.",
        x.some((time, i) => time <= x[i - 1]) && "The clocks go back on this day, so the lines cover the repeated time twice.",
      ].filter(Boolean).join(" "),
    }, sameDay);
    for (const { name, label, forecast, observed } of data.weather) {
      const marks = [line({ name: "Forecast", colour: 0 }, x, rows(forecast)), line({ name: "Observed", colour: "ink" }, x, periods(observed))];
      const note = periods(observed).some(known) ? "" : "Nothing was observed on this day.";
      show(`weather ${name}`, { title: `${name}: forecast and observed`, x: timeAxis, y: steady({ label }, forecast), marks, note, half: true, height: 230 }, sameDay);
    }
    if (arms.some((each) => each.parts.length)) {
      const [base, ...added] = arm.parts.map(([name, values], n) => line({ name, colour: n }, x, rows(values)));
      const shared = { x: timeAxis, half: true, height: 250 };
      show("base", { ...shared, title: `Where ${arm.name} starts`, y: power, marks: base ? [base, line({ name: "With all that it adds", colour: "ink" }, x, rows(arm.median))] : [] }, sameDay);
      show("parts", { ...shared, title: `What ${arm.name} adds to that`, y: steady(power, ...arm.parts.slice(1).map(([, values]) => values)), marks: added }, sameDay);
      for (const key of ["base", "parts"]) figures.get(key).root.hidden = !base;
      if ("arm" in update) for (const key of ["base", "parts"]) figures.get(key).draw();
    }

    tables ??= add(blocks, "div", "blocks");
    empty(tables);
    const errors = (heading, names, cases) => ({
      ...data.errors, title: heading, columns: [{ name: "case", label: names }, ...data.errors.columns],
      frame: [["case", { kind: "text", values: cases.map(([name]) => name) }],
        ...data.errors.columns.map(({ name }) => [name, { kind: "real", values: cases.map(([, arm, view]) => new Map(arm.errors).get(name)[view]) }])],
    });
    drawTable(tables, { ...errors(`This day's error by origin: ${arm.name}`, "Origin (local time)", views.map((each) => [originOf(each), arm, each])), note: arm.weather_note });
    if (arms.length > 1) drawTable(tables, errors(`This day's error by arm: ${nameOf(view).toLowerCase()}`, "Arm", arms.map((each) => [each.name, each, view])));
    if (views.length === 1 && known(new Map(arm.errors).get("error")[view])) {
      add(tables, "p", "note", "To stay small, this page has every origin only for its worst days and those near the one that it opened on. For this day's:");
      addCommand(tables, [...data.command, "--day", isoDay(midnight)]);
    }

    if ("step" in update && sameDay) return;
    const whole = (values) => values.subarray(0, times.length); // the first rows are the periods themselves
    const chosen = { type: "Spans", name: "The day below", start: [midnight], end: [midnight + DAY], colour: 4, opacity: 0.4 };
    show("whole", {
      title: "Readings, and the latest forecast of each period", x: timeAxis, y: power, height: 250, centre: midnight + DAY / 2,
      marks: [chosen, ...forecasts(whole, whole, true)],
      note: "Drag across the chart, pinch it or use its buttons to zoom. Click or tap it, or press Enter, to open that day below.",
      onChoose: (time) => goTo(days.indexOf(Math.ceil(time / DAY) - 1)),
    }, true, overview);
  }

  targets.unshift({ root, has: (name) => dayNamed(name) >= 0, show: (name) => (goTo(dayNamed(name)), date) });
  refresh(state);
}
