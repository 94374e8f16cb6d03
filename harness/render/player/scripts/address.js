// Keeps the step, view and selected cell in the address, so that a link opens at that moment.

const ADDRESS_DELAY = 150;

class Address {
  constructor(player) {
    this.player = player;
    addEventListener("hashchange", () => this.read());
  }

  /** Returns whether it names a step. Whatever makes no sense is ignored. */
  read() {
    const { player } = this, fields = new URLSearchParams(location.hash.slice(1));
    const step = Number.parseInt(fields.get("step"), 10);
    const card = player.cards.find(({ run }) => run.name === fields.get("run")) ?? player.cards[0];
    const [, name, point, tupleElement = 0] = /^(.*)\(([-\d, ]*)\)(?:\[(\d+)\])?$/s.exec(fields.get("cell") ?? "") ?? [];
    const wanted = { name, point: point ? point.split(",").map(Number) : [], tupleElement: Number(tupleElement) };
    if (!Number.isNaN(step)) player.goTo(step);
    player.setView(fields.get("view"));
    player.select(card, card.run.cellAt(wanted));
    return !Number.isNaN(step);
  }

  /** After a pause, since browsers limit how often the address may change. */
  writeSoon() {
    clearTimeout(this.timer);
    if (!EMBEDDED && !this.player.transport.playing) this.timer = setTimeout(() => this.write(), ADDRESS_DELAY);
  }

  write() {
    const { step, view, firstView, card: { run }, cards } = this.player, fields = { step };
    if (view.name !== firstView) fields.view = view.name;
    if (run.selection) {
      const { name, point, tupleElement } = run.addressOf(run.selection.cell);
      if (cards.length > 1) fields.run = run.name;
      fields.cell = `${name}(${point})${tupleElement ? `[${tupleElement}]` : ""}`;
    }
    const readable = String(new URLSearchParams(fields)).replace(/%(28|29|2C)/g, decodeURIComponent);
    if (location.hash !== `#${readable}`) history.replaceState(null, "", `#${readable}`);
  }
}
