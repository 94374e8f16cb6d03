// Mouse and touch on a stage: hover, click, drag, pinch and wheel.

const DRAG_FROM = 5;

function listenToPointers(player, runView) {
  const { canvas, camera } = runView.stage, held = new Map();
  let travelled = 0;
  const placeOf = (event) => {
    const box = canvas.getBoundingClientRect();
    return [
      ((event.clientX - box.left) * canvas.width) / box.width,
      ((event.clientY - box.top) * canvas.height) / box.height,
    ];
  };

  const hover = (place) => {
    const cell = camera.cellUnder(...place), func = camera.funcUnder(...place);
    canvas.style.cursor = func === null ? "" : "pointer";
    player.hover(runView, cell, func);
  };

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    travelled = held.size ? Infinity : 0;
    held.set(event.pointerId, placeOf(event));
    canvas.setPointerCapture(event.pointerId);
  });

  canvas.addEventListener("pointermove", (event) => {
    const place = placeOf(event), before = held.get(event.pointerId);
    if (!before) {
      hover(place);
      return;
    }
    const other = [...held].find(([id]) => id !== event.pointerId)?.[1];
    const across = place[0] - before[0], down = place[1] - before[1];
    held.set(event.pointerId, place);
    travelled += Math.hypot(across, down);
    if (other) {
      const spread = ([x, y]) => Math.max(Math.hypot(x - other[0], y - other[1]), 1);
      camera.zoomBy(spread(place) / spread(before), (place[0] + other[0]) / 2, (place[1] + other[1]) / 2);
    }
    if (camera.zoom > 1) camera.panBy(across / held.size, down / held.size);
    player.redraw();
  });

  canvas.addEventListener("pointerup", (event) => {
    if (!held.delete(event.pointerId) || travelled > DRAG_FROM * devicePixelRatio) return;
    const cell = camera.cellUnder(...placeOf(event)), name = runView.run.funcs[camera.funcUnder(...placeOf(event))]?.name;
    player.steering = false;
    if (cell === null && name !== undefined) player.setScope(name === player.scope ? OVERVIEW : name);
    else player.select(runView, cell === runView.run.selection?.cell ? null : cell);
  });
  canvas.addEventListener("pointercancel", (event) => held.delete(event.pointerId));
  canvas.addEventListener("pointerleave", () => player.hover(runView, null));

  // Where the wheel has a page to scroll, it zooms only with Ctrl, as a touchpad's pinch does.
  canvas.addEventListener("wheel", (event) => {
    const scrolls = EMBEDDED || document.documentElement.scrollHeight > innerHeight + 1;
    if (scrolls && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const distance = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 4 : 1);
    camera.zoomBy(Math.exp(-clamp(distance, -150, 150) / 400), ...placeOf(event));
    hover(placeOf(event));
    player.redraw();
  }, { passive: false });
}
