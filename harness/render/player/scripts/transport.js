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
    for (const kind of ["store", "produce"]) {
      for (const [side, direction] of [["back", -1], ["on", 1]]) {
        const button = byId(`${kind}-${side}`);
        button.onclick = () => this.stepBy(kind, direction);
        button.disabled = !this.stopsOf(kind).some((stops) => stops.length);
      }
    }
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
    this.position = player.step;
    this.lastTime = null;
    player.redraw();
  }

  stopsOf(kind) {
    return this.player.cards.map(({ run }) => run.steps[`${kind}Stops`]);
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
    this.position += seconds * this.stepsPerSecond;
    player.step = Math.min(Math.floor(this.position), player.lastStep);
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
