// Do long work a slice at a time, so that the page still answers between the slices.

const SLICE = 20; // milliseconds

/** It runs a generator, which yields wherever it may be paused. */
class Task {
  timer = null;

  /** `show(running, error)` is called after each slice, and when the work is stopped. */
  constructor(show) {
    this.show = show;
  }

  /** Any earlier work is given up. */
  start(work) {
    clearTimeout(this.timer);
    const deadline = performance.now() + SLICE;
    try {
      while (performance.now() < deadline) {
        if (work.next().done) return this.show(false);
      }
    } catch (error) {
      if (error instanceof RangeError) return this.show(false, error);
      throw error;
    }
    this.timer = setTimeout(() => this.start(work));
    this.show(true);
  }

  stop() {
    clearTimeout(this.timer);
    this.show(false);
  }
}
