// Keeps a part of the page current. A view is `{read(at), draw(data, at), subject(at)?, everyMs?}`.

import { Unanswered, now, pause } from "./api.js";
import { el, show } from "./dom.js";
import { clock } from "./words.js";

const EVERY_MS = 2000;
/** A slow answer is asked for less often, so that an open tab is never much of the controller's load. */
const REST_FACTOR = 4;

export class Panel {
  #turn = 0;
  #view = null;
  #at;
  #data;
  #readAt;
  #error;

  constructor(node) {
    this.node = node;
  }

  /** With a null view it stops, and empties. What is shown stays while the subject is the same. */
  open(view, at) {
    const same = view && view === this.#view && view.subject?.(at) === view.subject?.(this.#at);
    if (!same) {
      this.#data = this.#error = undefined;
      show(this.node);
    }
    [this.#view, this.#at] = [view, at];
    this.redraw();
    this.refresh();
  }

  async refresh() {
    const mine = ++this.#turn;
    while (mine === this.#turn && this.#view) {
      const began = performance.now();
      if (!document.hidden) await this.#read(mine);
      const slowMs = this.#error ? 0 : REST_FACTOR * (performance.now() - began);
      await pause(this.#error || document.hidden ? EVERY_MS : Math.max(this.#view?.everyMs ?? EVERY_MS, slowMs));
    }
  }

  async #read(turn) {
    const [data, error] = await this.#view.read(this.#at).then((read) => [read], (failure) => [undefined, failure]);
    if (turn !== this.#turn) return;
    this.#error = error;
    if (!error) [this.#data, this.#readAt] = [data, now()];
    // What the controller has refused to tell is gone; what it is only silent about is kept, and marked as old.
    else if (!(error instanceof Unanswered)) this.#data = undefined;
    this.redraw();
  }

  redraw() {
    if (!this.#view) return;
    const known = this.#data !== undefined;
    const age = known && ` What you see is from ${clock(this.#readAt)}.`;
    show(
      this.node,
      this.#error && el(`p.banner.${known ? "unanswered" : ""}`, { role: "alert" },
        "It cannot be read: ", el("bdi", this.#error.message), ".", age),
      known && el(`div.stack.${this.#error ? "old" : ""}`, this.#view.draw(this.#data, this.#at)),
      !known && !this.#error && el("p.empty", "Reading…"),
    );
  }
}
