// Events by hour, and by date and hour, as plots and as tables.

import { counted, element } from "./page.js";

const LEFT = 78, WIDTH = 264, BARS = 90, MOST_ROWS = 40, DAY_MS = 86400000;
const x = (hour) => LEFT + (hour * WIDTH) / 24;
const label = (left, y, anchor, text) => element("text", { x: left, y, "text-anchor": anchor }, String(text));
const most = (numbers) => numbers.reduce((a, b) => Math.max(a, b), 0);

function totals(slots, key) {
  const sums = new Map();
  for (const slot of slots) sums.set(key(slot), (sums.get(key(slot)) ?? 0) + slot.events);
  return sums;
}

function plot(description, height, marks) {
  const axis = [0, 6, 12, 18, 24].flatMap((hour) => [
    element("line", { x1: x(hour), x2: x(hour), y1: 0, y2: height }),
    label(x(hour), height + 14, "middle", `${hour}h`),
  ]);
  return element("svg", { viewBox: `0 0 360 ${height + 20}`, role: "img", "aria-label": description }, ...axis, ...marks);
}

function table(heading, rows) {
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, String(cell))));
  const body = element("table", {}, line("th", [heading, "Events"]), ...rows.map((row) => line("td", row)));
  return element("details", {}, element("summary", {}, `Numbers by ${heading.toLowerCase()}`), body);
}

function byHour(timed) {
  const hours = [...totals(timed, (slot) => slot.hour)].sort(([a], [b]) => a - b);
  const peak = most(hours.map(([, events]) => events));
  const bars = hours.map(([hour, events]) => element(
    "rect", { x: x(hour) + 1, width: WIDTH / 24 - 2, y: BARS * (1 - events / peak), height: (BARS * events) / peak },
  ));
  const busiest = hours.find(([, events]) => events === peak)[0];
  const scale = [label(LEFT - 6, 11, "end", peak), label(LEFT - 6, BARS, "end", 0)];
  return [
    element("h3", {}, "By hour"),
    plot(`Events by hour. The most are at ${busiest}:00.`, BARS, [...bars, ...scale]),
    table("Hour", hours.map(([hour, events]) => [`${hour}:00`, events])),
  ];
}

// A long survey has several days to a row.
function byDate(timed) {
  const first = Date.parse(timed[0].day), days = (Date.parse(timed.at(-1).day) - first) / DAY_MS + 1;
  const each = Math.ceil(days / MOST_ROWS), rows = Math.ceil(days / each), height = Math.max(6, Math.min(18, 240 / rows));
  const cells = totals(timed, (slot) => 24 * Math.floor((Date.parse(slot.day) - first) / DAY_MS / each) + slot.hour);
  const peak = most([...cells.values()]);
  const marks = [...cells].map(([cell, events]) => element("rect", {
    x: x(cell % 24), y: Math.floor(cell / 24) * height, width: WIDTH / 24 - 1, height: height - 1,
    opacity: 0.3 + (0.7 * events) / peak,
  }));
  for (let row = 0; row < rows; row += Math.ceil(18 / height)) {
    marks.push(label(LEFT - 4, row * height + 11, "end", new Date(first + row * each * DAY_MS).toISOString().slice(0, 10)));
  }
  return [
    element("h3", {}, `By date and hour, ${counted(each, "day")} to a row`),
    plot(`Events by date and hour, from ${timed[0].day} to ${timed.at(-1).day}.`, rows * height, marks),
  ];
}

export function activity(slots) {
  const timed = slots.filter((slot) => slot.hour !== null), dated = slots.filter((slot) => slot.day);
  const [all, plotted] = [slots, timed].map((some) => some.reduce((sum, slot) => sum + slot.events, 0));
  const untimed = all > plotted ? ` Not plotted, for want of a time: ${all - plotted}.` : "";
  return {
    text: all
      ? `${counted(all, "event")}, confident or marked right, in local time.${untimed}`
      : "No hit is confident or marked right, so there is nothing to plot. Mark some, or try a species' name.",
    plots: [
      ...(timed.length ? [...byHour(timed), ...byDate(timed)] : []),
      ...(dated.length ? [table("Date", [...totals(dated, (slot) => slot.day)])] : []),
    ],
  };
}
