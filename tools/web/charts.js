// Line charts, drawn at the size of their box.
import { figure, html, svg } from "./dom.js";

const MARGIN = { left: 46, right: 18, top: 10, bottom: 24 };

// The next of 1, 2, 4, 6 and 8 times a power of ten, whose halves are round too.
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value || 1));
  return power * [1, 2, 4, 6, 8, 10].find((step) => step * power >= value);
}

// A point is [x, y], with x from 0 to 1; one without a y is a gap. `ticks` are [x, label], and `mark` is [x, y, label].
export function drawChart(box, { label, series, ticks, top, leastTop = 0, spell = figure, mark, absent }) {
  const values = [...series.flat(), mark ?? []].map(([, y]) => y).filter(Number.isFinite);
  if (values.length === 0) return box.replaceChildren(html("p", {}, absent));
  top ??= roundUp(Math.max(leastTop, ...values));
  const { clientWidth: width, clientHeight: height } = box;
  const across = (x) => MARGIN.left + x * (width - MARGIN.left - MARGIN.right);
  const up = (y) => height - MARGIN.bottom - (y / top) * (height - MARGIN.top - MARGIN.bottom);

  const grid = [0, top / 2, top].flatMap((y) => [
    svg("line", { x1: across(0), x2: across(1), y1: up(y), y2: up(y) }),
    svg("text", { x: across(0) - 6, y: up(y) + 4, "text-anchor": "end" }, spell(y)),
  ]);
  const anchor = (x) => (x === 0 ? "start" : x === 1 ? "end" : "middle");
  const labels = ticks.map(([x, text]) => svg("text", { x: across(x), y: height - 6, "text-anchor": anchor(x) }, text));
  const lines = series.map((points, n) => {
    const steps = points.map(([x, y], i) => {
      if (!Number.isFinite(y)) return "";
      return Number.isFinite(points[i - 1]?.[1]) ? `L${across(x)} ${up(y)}` : `M${across(x)} ${up(y)}h0`;
    });
    return svg("path", { d: steps.join(""), class: `colour-${n % 4}` });
  });
  const marks = mark ? markAt(across(mark[0]), up(mark[1]), mark[2], mark[0] > 0.5, mark[1] > top / 4) : [];
  box.replaceChildren(svg("svg", { width, height, role: "img", "aria-label": label }, grid, labels, lines, marks));
}

const markAt = (x, y, text, isRight, isHigh) => [
  svg("circle", { cx: x, cy: y, r: 4.5 }),
  svg("text", { class: "mark", x: x + (isRight ? -8 : 8), y: y + (isHigh ? 18 : -12), "text-anchor": isRight ? "end" : "start" }, text),
];
