// Holds what the reader has chosen, and redraws the page when any of it changes.

const GLOWS_PER_SECOND = 20;

class Player {
  constructor({ runs, ...shared }) {
    Object.assign(this, shared);
    this.step = this.lastStep = this.stepTimes.length - 1;
    this.scope = OVERVIEW;
    this.chosen = null; // The name of the Func whose schedule is marked.
    this.hovered = null;
    this.steering = false; // The arrow keys move the selected cell, and not the playhead.
    this.mostBytes = Math.max(...runs.map((run) => run.mostBytes), 1);
    this.runViews = runs.map((run) => new RunView(this, new Run(run)));
    this.runView = this.runViews[0];
    byId("runs").append(...this.runViews.map((runView) => runView.root));
    if (runs.length === 1) {
      byId("caption").textContent = runs[0].caption;
      byId("timeline").prepend(this.runView.root.querySelector(".strip"));
    }
    this.transport = new Transport(this);
    this.address = new Address(this);
    this.tabs = new Tabs(this);
    this.parts = [new Legend(this), this.tabs, new Readout(this), this.transport, ...this.runViews];

    const dark = matchMedia("(prefers-color-scheme: dark)");
    dark.onchange = () => this.setTheme(dark.matches ? "dark" : "light");
    dark.onchange();
    byId("theme").onclick = () => this.switchTheme();
    byId("help").onclick = () => byId("keys").showModal();
    const resizes = new ResizeObserver(() => this.redraw());
    for (const runView of this.runViews) resizes.observe(runView.stage.canvas);
    listenToKeys(this);

    const still = EMBEDDED || matchMedia("(prefers-reduced-motion: reduce)").matches;
    if (!this.address.read() && !still) this.transport.toggle();
    // The parts around the stage take their room before its first frame.
    this.seekRuns();
    for (const part of this.parts) part.draw();
  }

  seekRuns() {
    for (const { run } of this.runViews) run.seek(this.step, 0, this.look);
  }

  goTo(step) {
    this.transport.playing = false;
    this.step = clamp(step, 0, this.lastStep);
    // The next key may come before the next frame.
    this.seekRuns();
    this.redraw();
  }

  setView(name) {
    const named = (wanted) => this.views.find((view) => view.name === wanted);
    this.view = named(name) ?? named(this.firstView);
    this.redraw();
  }

  setScope(scope) {
    const named = this.runViews.some(({ run }) => run.funcs.some(({ name }) => name === scope));
    this.scope = named || scope === WHOLE ? scope : OVERVIEW;
    this.chosen = named ? scope : null;
    this.hovered = null;
    this.redraw();
  }

  /** Go to the moment and the cell that a finding is about. */
  visit(runView, { func, spot, step }) {
    runView.open(func);
    runView.stage.canvas.scrollIntoView({ block: "nearest" });
    if (spot === null) return this.redraw();
    const panel = runView.run.panelOf(spot), cell = panel.cellOf(spot), { camera } = runView.stage;
    this.goTo(step);
    this.select(runView, cell);
    if (camera.cellSize(panel) < this.look.shapes_from) runView.zoomBy((2 * this.look.shapes_from) / camera.cellSize(panel));
    camera.reveal(cell);
  }

  setTheme(name) {
    document.documentElement.dataset.theme = name;
    this.look = this.looks[name];
    this.redraw();
  }

  switchTheme() {
    this.setTheme(document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  }

  /** The run that the code, the read-out and the keys are about. */
  focusOn(runView) {
    this.runView = runView;
    this.redraw();
  }

  hover(runView, cell, func = null) {
    if (cell === (this.hovered?.cell ?? null) && func === (this.hovered?.func ?? null)) return;
    this.hovered = func === null ? null : { runView, cell, func };
    this.redraw();
  }

  /** The other runs of a comparison select the same point. */
  select(runView, cell, store = null) {
    const address = cell === null ? null : runView.run.addressOf(cell);
    for (const { run } of this.runViews) {
      if (run === runView.run) run.select(cell, store);
      else run.select(address && run.cellAt(address));
    }
    if (cell !== null) runView.open(runView.run.panelOf(cell).func);
    this.focusOn(runView);
  }

  /** What the reader has chosen, for the player of the next save to `resume`. */
  memo() {
    const { zoom, centre, diagram } = this.runView.stage.camera;
    return {
      address: this.address.text(), theme: document.documentElement.dataset.theme, tab: this.tabs.wanted,
      speed: byId("speed").value, playing: this.transport.playing, played: this.step / this.lastStep,
      zoom, centre: centre?.map((at, axis) => (at - diagram.bounds[axis]) / diagram.bounds[axis + 2]),
    };
  }

  resume({ address, theme, tab, speed, playing, played, zoom, centre }) {
    this.address.read(address);
    this.setTheme(theme);
    if (this.tabs.tabs.includes(tab)) this.tabs.open(tab);
    this.tabs.wanted = tab;
    byId("speed").value = speed;
    this.goTo(Math.round(played * this.lastStep));
    if (playing) this.transport.toggle();
    this.runView.arrange();
    const { camera } = this.runView.stage, { bounds } = camera.diagram;
    if (centre) Object.assign(camera, { zoom, centre: centre.map((at, axis) => bounds[axis] + at * bounds[axis + 2]) });
    cancelAnimationFrame(this.frame);
    this.draw(performance.now());
  }

  redraw() {
    this.frame ??= requestAnimationFrame((time) => this.draw(time));
  }

  draw(time) {
    const { transport } = this;
    if (transport.playing) transport.advance(time);
    for (const { run } of this.runViews) {
      const storesPerSecond = (transport.stepsPerSecond * run.steps.storeStops.length) / run.end;
      const stride = transport.playing ? Math.max(Math.round(storesPerSecond / GLOWS_PER_SECOND), 1) : 0;
      run.seek(this.step, stride, this.look);
    }
    // Canvases ask for their size, which is free only until some text changes.
    for (const runView of this.runViews) runView.paint();
    for (const part of this.parts) part.draw();
    this.address.writeSoon();
    this.frame = null;
    if (transport.playing) this.redraw();
  }
}

async function start() {
  try {
    const player = new Player(await readData());
    await new Promise(requestAnimationFrame);
    window.player = player;
    document.documentElement.dataset.ready = "";
    if (parent !== window) parent.postMessage("ready", "*");
  } catch (error) {
    byId("cell").textContent = `The player cannot start. The file may be cut short, or the browser too old. ${error}`;
    throw error;
  }
}
