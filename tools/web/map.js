// The map of layers by experts, coloured by tier and heat.
import { $, html, percent, setChildren, setText } from "./dom.js";

const TIERS = { v: ["VRAM", 2], r: ["RAM", 0], d: ["Drive", 1] }; // by their letters: a name and a colour
const MOST_HEIGHT_PX = 380;
const LEAST_GAPPED_PX = 4;
const HOTTEST = 9;

const canvas = $("#map");
let picture = { tiers: [], heat: [] };
let chosen; // [layer, expert]

// What lies unused on the drive is all but blank.
function strength(tier, heat) {
  const least = tier === "d" ? 0.06 : 0.3;
  return heat ? least + (1 - least) * 1.6 ** (heat - HOTTEST) : least;
}

function readout() {
  if (!chosen) return "";
  const [layer, expert] = chosen;
  const heat = Number(picture.heat[layer][expert]);
  const use = heat ? `chosen by up to ${percent(Math.min(2 ** (heat - 1) / 255, 1))} of recent tokens` : "not used of late";
  return `Layer ${layer}, expert ${expert}: ${TIERS[picture.tiers[layer][expert]][0]}, ${use}`;
}

function paint() {
  const { tiers, heat } = picture;
  const style = getComputedStyle(canvas);
  canvas.style.height = `${Math.min(MOST_HEIGHT_PX, tiers.length * Math.min(Math.max(canvas.clientWidth / tiers[0].length, 4), 9))}px`;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const [width, height] = [canvas.width / tiers[0].length, canvas.height / tiers.length];
  const gap = Math.min(width, height) >= LEAST_GAPPED_PX ? 1 : 0;
  const cell = (layer, expert) => {
    const [x, y] = [Math.round(expert * width), Math.round(layer * height)];
    return [x, y, Math.max(Math.round((expert + 1) * width) - x - gap, 1), Math.max(Math.round((layer + 1) * height) - y - gap, 1)];
  };

  const context = canvas.getContext("2d");
  for (const [letter, [, colour]] of Object.entries(TIERS)) {
    context.fillStyle = style.getPropertyValue(`--colour-${colour}`);
    tiers.forEach((row, layer) => {
      for (let expert = row.indexOf(letter); expert >= 0; expert = row.indexOf(letter, expert + 1)) {
        context.globalAlpha = strength(letter, Number(heat[layer][expert]));
        context.fillRect(...cell(layer, expert));
      }
    });
  }
  Object.assign(context, { globalAlpha: 1, strokeStyle: style.color, lineWidth: 2 });
  if (chosen) context.strokeRect(...cell(...chosen));
  setText($("#map-readout"), readout());
}

export function drawMap(fresh) {
  if (fresh.tiers.length !== picture.tiers.length || fresh.tiers[0]?.length !== picture.tiers[0]?.length) chosen = undefined;
  picture = fresh;
  canvas.hidden = picture.tiers.length === 0;
  const letters = picture.tiers.join("");
  const entries = Object.entries(TIERS)
    .map(([letter, [name, colour]]) => [name, colour, letters.split(letter).length - 1])
    .filter(([, , count]) => count > 0)
    .map(([name, colour, count]) => html("li", { class: `colour-${colour}` }, `${name}: ${count.toLocaleString("en")}`));
  setChildren($("#map-legend"), entries);
  if (canvas.hidden) setText($("#map-readout"), "This model has no experts.");
  else paint();
}

function choose(layer, expert) {
  if (picture.tiers.length === 0) return;
  const within = (value, count) => Math.min(Math.max(Math.floor(value), 0), count - 1);
  const next = [within(layer, picture.tiers.length), within(expert, picture.tiers[0].length)];
  if (String(next) === String(chosen)) return;
  chosen = next;
  paint();
}

const point = ({ offsetX, offsetY }) =>
  choose((offsetY / canvas.clientHeight) * picture.tiers.length, (offsetX / canvas.clientWidth) * picture.tiers[0]?.length);
canvas.addEventListener("pointermove", point);
canvas.addEventListener("pointerdown", point);
canvas.addEventListener("keydown", (event) => {
  const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  if (!step) return;
  event.preventDefault();
  choose(...(chosen ? [chosen[0] + step[0], chosen[1] + step[1]] : [0, 0]));
});
