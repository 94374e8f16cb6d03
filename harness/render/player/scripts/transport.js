// Play, pause, speed, stepping and the scrubber.

class Transport {
  constructor(player) {
    this.player = player;
    this.playing = false;
    this.scrubber = byId("scrubber");
    this.scrubber.max = player.lastStep;
    this.scrubber.oninput = () => player.goTo(this.scrubber.valueAsNumber);
    byId("position").style.minWidth = `${2 * spellCount(player.lastStep).length + 3}ch`;
    byId("play").onclick = () => this.toggle();
    this.markFirstNaN();
    for (const kind of ["store", "produce"]) {
      for (const [side, direction] of [["back", -1], ["on", 1]]) {
        const button = byId(`${kind}-${side}`);
        button.onclick = () => this.stepBy(kind, direction);
        button.disabled = !this.stopsOf(kind).some((stops) => stops.length);
      }
    }
  }

  markFirstNaN() {
    const { player } = this, runView = player.runViews.find(({ run }) => run.nonfinite.length);
    if (!runView) return;
    const [step, spot] = runView.run.nonfinite[0], panel = runView.run.panelOf(spot), mark = byId("first-nan");
    Object.assign(mark, { hidden: false, title: `The first NaN or infinity: ${panel.nameOf(spot, true)}` });
    mark.style.setProperty("--at", step / player.lastStep);
    mark.onclick = () => player.visit(runView, { func: panel.func, spot, step });
  }

  get stepsPerSecond() {
    return (Number(byId("speed").value) * this.player.lastStep) / this.player.seconds;
  }

  changeSpeed(direction) {
    const speed = byId("speed");
    speed.selectedIndex = clamp(speed.selectedIndex + direction, 0, speed.length - 1);
  }

  toggle() {
    const { player } = this;
    this.playing = !this.playing;
    if (this.playing && player.step === player.lastStep) player.step = 0;
    this.position = player.stepTimes[player.step];
    this.lastTime = null;
    player.redraw();
  }

  stopsOf(kind) {
    return this.player.runViews.map(({ run }) => run.steps[`${kind}Stops`]);
  }

  /** To the nearest step at which any run stores, or begins to produce. */
  stepBy(kind, direction) {
    const { step, lastStep } = this.player, stops = this.stopsOf(kind);
    if (!stops.some((each) => each.length)) return;
    this.player.goTo(direction > 0
      ? Math.min(...stops.map((each) => each[countUpTo(each, step)] ?? lastStep))
      : Math.max(...stops.map((each) => each[countUpTo(each, step - 1) - 1] ?? 0)));
  }

  advance(time) {
    const { player } = this;
    // A tab that was hidden carries on from where it was.
    const seconds = Math.min((time - (this.lastTime ?? time)) / 1000, 0.25);
    this.lastTime = time;
    this.position += (seconds * this.stepsPerSecond * player.stepTimes.at(-1)) / player.lastStep;
    player.step = countUpTo(player.stepTimes, this.position) - 1;
    this.playing = player.step < player.lastStep;
  }

  draw() {
    const { step, lastStep } = this.player, play = byId("play"), label = this.playing ? "Pause" : "Play";
    this.scrubber.value = step;
    this.scrubber.style.setProperty("--played", `${(100 * step) / lastStep}%`);
    byId("position").textContent = `${spellCount(step)} / ${spellCount(lastStep)}`;
    if (play.ariaLabel === label) return;
    play.ariaLabel = label;
    play.querySelector("use").setAttribute("href", `#i-${label.toLowerCase()}`);
  }
}
