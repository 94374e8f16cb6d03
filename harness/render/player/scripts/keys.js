// The keyboard.

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const PAN_STEP = 60;

function listenToKeys(player) {
  const { transport } = player;
  const pan = (across, down) => () => {
    const { camera } = player.runView.stage, distance = PAN_STEP * devicePixelRatio;
    if (camera.zoom > 1) camera.panBy(across * distance, down * distance);
  };
  const actions = {
    " ": () => transport.toggle(),
    ArrowLeft: (event) => transport.stepBy(event.shiftKey ? "produce" : "store", -1),
    ArrowRight: (event) => transport.stepBy(event.shiftKey ? "produce" : "store", 1),
    ",": () => transport.stepBy("store", -1),
    ".": () => transport.stepBy("store", 1),
    "[": () => transport.stepBy("produce", -1),
    "]": () => transport.stepBy("produce", 1),
    "<": () => transport.changeSpeed(-1),
    ">": () => transport.changeSpeed(1),
    Home: () => player.goTo(0),
    End: () => player.goTo(player.lastStep),
    "+": () => player.runView.zoomBy(ZOOM_STEP),
    "=": () => player.runView.zoomBy(ZOOM_STEP),
    "-": () => player.runView.zoomBy(1 / ZOOM_STEP),
    0: () => player.runView.zoomBy(0),
    w: pan(0, 1), a: pan(1, 0), s: pan(0, -1), d: pan(-1, 0),
    c: () => steerTo(player, startingCell(player.runView.run)),
    Enter: () => actions.c(),
    n: () => steerTo(player, inNextPlane(player.runView.run, 1)),
    p: () => steerTo(player, inNextPlane(player.runView.run, -1)),
    Escape: () => (player.runView.run.selection ? player.select(player.runView, null) : player.setScope(OVERVIEW)),
    f: () => player.setScope(player.runView.run.panelOf(startingCell(player.runView.run))?.name ?? OVERVIEW),
    "/": () => player.tabs.search(),
    t: () => player.switchTheme(),
    "?": () => byId("keys").showModal(),
    ...Object.fromEntries(player.views.map(({ name }, at) => [at + 1, () => player.setView(name)])),
  };

  // After a click on a button, Space should still play, and not press that button again.
  addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
  addEventListener("keydown", (event) => {
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    const shortcut = event.metaKey || ((event.ctrlKey || event.altKey) && !event.getModifierState("AltGraph"));
    if (shortcut || byId("keys").open || belongsTo(event.target, key)) return;
    const { run } = player.runView;
    if (player.steering && run.selection && ARROWS[key]) {
      steerTo(player, neighbour(run, ...ARROWS[key].map((each) => each * (event.shiftKey ? 8 : 1))));
    } else if (Object.hasOwn(actions, key)) actions[key](event);
    else return;
    event.preventDefault();
    player.redraw();
  });
}

/** Whether the focused control has a use of its own for a key. */
function belongsTo(target, key) {
  const moves = Boolean(ARROWS[key]) || key === "Home" || key === "End";
  if (target.matches("[type=search]")) return true;
  if (target.matches("select")) return moves || key === " " || key === "Enter";
  if (target.matches("button")) return key === " " || key === "Enter";
  return (key === "ArrowUp" || key === "ArrowDown") && target.matches("[role=region]");
}

function steerTo(player, cell) {
  if (cell === null) return;
  const { runView } = player;
  runView.stage.canvas.focus();
  player.hover(runView, null);
  player.select(runView, cell);
  player.steering = true;
  runView.stage.camera.reveal(cell);
}

/** The selected cell, or the one being stored, or the first of the output. */
function startingCell(run) {
  const storing = run.cursors().find(({ spot }) => spot !== NONE)?.spot;
  const spot = run.selection?.cell ?? storing ?? run.panels.at(-1)?.firstSpot;
  return spot === undefined ? null : run.panelOf(spot).cellOf(spot);
}

function neighbour(run, across, down) {
  const { cell } = run.selection, panel = run.panelOf(cell), { plane, column, row } = panel.placeOf(cell);
  const moved = panel.spotAt(plane, clamp(column + across, 0, panel.columns - 1), clamp(row + down, 0, panel.rows - 1));
  return panel.holds(moved) ? moved : cell;
}

/** The same place in the next slice, or after the last slice, in the next panel. */
function inNextPlane(run, direction) {
  const cell = startingCell(run);
  if (cell === null) return null;
  let panel = run.panelOf(cell), { plane, column, row } = panel.placeOf(cell);
  plane += direction;
  if (plane < 0 || plane >= panel.planes) {
    panel = run.panels.at((run.panels.indexOf(panel) + direction) % run.panels.length);
    plane = direction > 0 ? 0 : panel.planes - 1;
  }
  const moved = panel.spotAt(plane, Math.min(column, panel.columns - 1), Math.min(row, panel.rows - 1));
  return panel.holds(moved) ? moved : panel.spotAt(plane, 0, 0);
}
