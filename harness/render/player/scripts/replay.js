// The state of every spot at one step. It gets there by applying changes, or by undoing them.

const NONE = -1;

class Replay {
  constructor({ changes, spots }) {
    const perSpot = spots.cells.length, perChange = changes.spot.length;
    this.changes = changes;
    this.applied = 0;
    this.loads = new Uint32Array(perSpot);
    this.stores = new Uint32Array(perSpot);
    this.pure = new Uint32Array(perSpot);
    this.live = new Int32Array(perSpot);
    // The newest change that stored to each spot, or loaded from it, and the one before each.
    this.lastStore = new Int32Array(perSpot).fill(NONE);
    this.lastLoad = new Int32Array(perSpot).fill(NONE);
    this.storeBefore = new Int32Array(perChange);
    this.loadBefore = new Int32Array(perChange);
    this.longestWait = new Uint8Array(perChange);
  }

  seek(step) {
    const { spot: spots, loads, stores, pure, live, reuse, starts } = this.changes;
    const target = starts[step + 1];
    for (let at = this.applied; at < target; at++) {
      const spot = spots[at];
      this.live[spot] += live[at];
      if (stores[at]) {
        this.stores[spot] += stores[at];
        this.pure[spot] += pure[at];
        this.storeBefore[at] = this.lastStore[spot];
        this.lastStore[spot] = at;
      }
      if (loads[at]) {
        const before = this.lastLoad[spot];
        this.loads[spot] += loads[at];
        this.longestWait[at] = Math.max(reuse[at], before === NONE ? 0 : this.longestWait[before]);
        this.loadBefore[at] = before;
        this.lastLoad[spot] = at;
      }
    }
    for (let at = this.applied - 1; at >= target; at--) {
      const spot = spots[at];
      this.live[spot] -= live[at];
      if (stores[at]) {
        this.stores[spot] -= stores[at];
        this.pure[spot] -= pure[at];
        this.lastStore[spot] = this.storeBefore[at];
      }
      if (loads[at]) {
        this.loads[spot] -= loads[at];
        this.lastLoad[spot] = this.loadBefore[at];
      }
    }
    this.applied = target;
  }
}
