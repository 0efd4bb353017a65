// A calendar with a shade for each day's value. It is one stop for the Tab key, and the arrow keys move within it.

const ARROW_DAYS = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -7, ArrowDown: 7 };

function drawCalendar(parent, { title, label, days, values, note }) {
  const root = add(parent, "figure");
  add(root, "h3", "", title);
  const shadeOf = addShadeKey(add(root, "div", "legend"), values, label);
  const months = add(root, "div", "months");
  const reading = add(root, "p", "note reading");
  add(root, "p", "note", note);
  const buttons = new Map();
  let month, stop;
  for (const [index, day] of days.entries()) {
    if (!known(values[index])) continue;
    const [time, date] = [day * DAY, new Date((day * DAY) / MICROSECONDS).getUTCDate()];
    if (month?.first !== day - date) {
      month = Object.assign(add(months, "div", "month"), { first: day - date, role: "group", ariaLabel: showDate(time, { month: "short", year: "numeric" }) });
      add(month, "b", "", month.ariaLabel);
      for (const weekday of "MTWTFSS") add(month, "small", "", weekday).ariaHidden = true;
    }
    const text = `${isoDay(time)}, ${label}: ${showFigure(values[index])}`;
    const button = addButton(month, date, () => pick(isoDay(time), button), text);
    const [shade, place] = [shadeOf(values[index]), date - 1 + ((month.first + 4) % 7)]; // day 0 was a Thursday
    button.style.cssText = `grid-area: ${3 + Math.floor(place / 7)} / ${1 + (place % 7)}; --shade: ${100 * shade}%`;
    button.classList.toggle("deep", shade > 0.7);
    button.tabIndex = stop ? -1 : 0;
    stop ??= button;
    button.onfocus = () => {
      [stop.tabIndex, button.tabIndex, stop, reading.textContent] = [-1, 0, button, text];
    };
    button.onkeydown = (event) => {
      const step = ARROW_DAYS[event.key];
      if (!step) return;
      event.preventDefault();
      const onward = [...buttons.keys()].filter((other) => (other - day) / step >= 1);
      buttons.get(onward.at(step > 0 ? 0 : -1))?.focus();
    };
    buttons.set(day, button);
  }
}
