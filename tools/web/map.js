// The map of layers by experts, coloured by tier and heat.
import { $, html, percent, setChildren, setText } from "./dom.js";

const TIERS = { v: ["VRAM", 2], r: ["RAM", 0], d: ["Drive", 1] }; // by their letters: a name and a colour
const MOST_HEIGHT_PX = 380;
const LEAST_GAPPED_PX = 4;
const HOTTEST = 9;

const canvas = $("#map");
const cells = html("canvas"); // a pixel for each expert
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

function colourCells() {
  const { tiers, heat } = picture;
  const style = getComputedStyle(canvas);
  const shades = {}; // by tier and heat
  for (const [letter, [, colour]] of Object.entries(TIERS)) {
    const rgb = style.getPropertyValue(`--colour-${colour}`).match(/\w\w/g).map((hex) => parseInt(hex, 16));
    shades[letter] = Array.from({ length: HOTTEST + 1 }, (_, step) => Uint8ClampedArray.of(...rgb, 255 * strength(letter, step)));
  }
  const image = new ImageData(tiers[0].length, tiers.length);
  const [letters, digits] = [tiers.join(""), heat.join("")];
  for (let i = 0; i < letters.length; i++) image.data.set(shades[letters[i]][digits[i]], 4 * i);
  Object.assign(cells, { width: image.width, height: image.height }).getContext("2d").putImageData(image, 0, 0);
}

function paint() {
  const { width: expertCount, height: layerCount } = cells;
  canvas.style.height = `${Math.min(MOST_HEIGHT_PX, layerCount * Math.min(Math.max(canvas.clientWidth / expertCount, 4), 9))}px`;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const [width, height] = [canvas.width / expertCount, canvas.height / layerCount];
  const context = canvas.getContext("2d");
  context.imageSmoothingEnabled = width < 1; // or some experts would be left out
  context.drawImage(cells, 0, 0, canvas.width, canvas.height);
  if (Math.min(width, height) >= LEAST_GAPPED_PX) {
    for (let expert = 1; expert < expertCount; expert++) context.clearRect(Math.round(expert * width) - 1, 0, 1, canvas.height);
    for (let layer = 1; layer < layerCount; layer++) context.clearRect(0, Math.round(layer * height) - 1, canvas.width, 1);
  }
  Object.assign(context, { strokeStyle: getComputedStyle(canvas).color, lineWidth: 2 });
  if (chosen) context.strokeRect(chosen[1] * width, chosen[0] * height, width, height);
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
  if (canvas.hidden) return setText($("#map-readout"), "This model has no experts.");
  colourCells();
  paint();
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
