// Builds elements and sizes canvases. Text from a trace only ever becomes a text node.

const byId = (id) => document.getElementById(id);
const EMBEDDED = document.documentElement.classList.contains("embed");
/** The counts that a page around the player has not explained yet, as in `?embed&hide=loads,memory`. */
const HIDDEN = new URLSearchParams(location.search).get("hide")?.split(",") ?? [];

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);

function press(buttons, chosen) {
  [...buttons].forEach((button, at) => button.setAttribute("aria-pressed", at === chosen));
}

/** Give a canvas one pixel for each of the screen's. Returns false while it has no size. */
function fitPixels(canvas) {
  const width = Math.round(canvas.clientWidth * devicePixelRatio);
  const height = Math.round(canvas.clientHeight * devicePixelRatio);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  return width > 0 && height > 0;
}

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
