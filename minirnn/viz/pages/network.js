// A CharRNN that reads one character at a time. It has no cell's formula: the compiler writes those.

const floats = (base64) => new Float32Array(fromBase64(base64));

/** y = input @ W + b. W is stored transposed, with a row for each output. */
class Linear {
  constructor({ W, b }) {
    this.W = floats(W);
    this.b = floats(b);
    this.inputs = this.W.length / this.b.length;
    this.y = new Float32Array(this.b.length);
  }

  /** The result is overwritten by the next call. */
  apply(input) {
    const { W, b, y, inputs: D } = this;
    let j = 0;
    // Four sums at once share each load of the input, and do not wait for one another.
    for (; j + 4 <= y.length; j += 4) {
      let y0 = b[j], y1 = b[j + 1], y2 = b[j + 2], y3 = b[j + 3];
      for (let i = 0, at = j * D; i < D; i++, at++) {
        const value = input[i];
        y0 += value * W[at];
        y1 += value * W[at + D];
        y2 += value * W[at + 2 * D];
        y3 += value * W[at + 3 * D];
      }
      y[j] = y0;
      y[j + 1] = y1;
      y[j + 2] = y2;
      y[j + 3] = y3;
    }
    for (; j < y.length; j++) {
      let sum = b[j];
      for (let i = 0; i < D; i++) sum += input[i] * W[j * D + i];
      y[j] = sum;
    }
    return y;
  }
}

/** A layer's values are one array, with a row of `units` numbers for each of `names`. h is first. */
class Recurrent {
  constructor(data, step) {
    this.step = step;
    this.units = data.units;
    this.names = data.names;
    this.input = new Linear(data.input);
    this.recurrent = data.recurrent && new Linear(data.recurrent);
    this.vectors = floats(data.vectors);
    this.scratch = new Float64Array(data.scratchRows * data.units);
    this.held = this.zeros().fill(NaN);
  }

  zeros() {
    return new Float32Array(this.names.length * this.units);
  }

  /** The values after one more step. */
  apply(input, old) {
    const x = this.input.apply(input);
    const r = this.recurrent?.apply(old);
    const values = this.zeros();
    this.step(this.units, x, r, old, this.vectors, values, this.held, this.scratch);
    return values;
  }
}

/** A state is a list of each layer's values. No state is ever changed, so any can be gone back to. */
class Network {
  constructor(data, steps) {
    this.chars = data.chars;
    this.lines = data.lines;
    this.ids = new Map(data.chars.map((char, id) => [char, id]));
    this.embedding = floats(data.embedding);
    this.layers = data.layers.map((layer, i) => new Recurrent(layer, steps[i]));
    this.output = new Linear(data.output);
    // With no text to go on from, it reads a line end, or else its lowest character.
    const lowest = data.chars.reduce((a, b) => (a.codePointAt(0) < b.codePointAt(0) ? a : b));
    this.opening = this.ids.has("\n") ? "\n" : lowest;
    // A model from recurrentjs knows an emoji as two UTF-16 halves.
    this.knowsHalves = data.chars.some((char) => /\p{Surrogate}/u.test(char));
  }

  /** The characters of a text, normalised as the training text was. */
  split(text) {
    const normal = text.replace(/^\ufeff/, "").normalize("NFC");
    return this.knowsHalves ? normal.split("") : [...normal];
  }

  /** The state after reading a character that it knows. With no state, it starts from zeros. */
  read(char, state) {
    const size = this.embedding.length / this.chars.length;
    let below = this.embedding.subarray(this.ids.get(char) * size);
    return this.layers.map((layer, i) => {
      below = layer.apply(below, state?.[i] ?? layer.zeros());
      return below;
    });
  }

  /** For each character, the probability that it comes next. At temperature 0, the likeliest has all. */
  probabilities(state, temperature = 1) {
    const logits = this.output.apply(state.at(-1));
    const largest = logits.reduce((a, b) => Math.max(a, b));
    const p = new Float64Array(logits.length);
    let total = 0;
    for (let id = 0; id < p.length; id++) {
      p[id] = Math.exp((logits[id] - largest) / Math.max(temperature, 1e-30));
      total += p[id];
    }
    if (Number.isNaN(total)) throw new RangeError("The model's numbers have overflowed.");
    return p.map((share) => share / total);
  }

  /** Hold one value of one unit at a level, and free all the others. A level of NaN frees it too. */
  clamp({ layer, row, number }, level) {
    for (const each of this.layers) each.held.fill(NaN);
    this.layers[layer].held[row * this.layers[layer].units + number] = level;
  }
}
