// Have a network read a text, and keep all that it thought on the way.

/** The likeliest characters, each in a pair with its probability. */
function topGuesses(network, p) {
  const best = [];
  for (let id = 0; id < p.length; id++) {
    if (best.length === GUESSES && p[id] <= p[best.at(-1)]) continue;
    best.push(id);
    best.sort((a, b) => p[b] - p[a]).splice(GUESSES);
  }
  return best.map((id) => [network.chars[id], p[id]]);
}

/**
 * A reading has a moment for each character:
 *   char, known    an unknown character is passed over, and leaves the state as it was
 *   loss, guesses  its surprise in nats, and what was expected. A stream's first character has none
 *   state          after reading it
 */
class Reading {
  moments = [];

  constructor(network) {
    this.network = network;
  }

  /** Forget from where the text differs, so that typing costs only the new characters. */
  rewind(chars) {
    const differs = this.moments.findIndex((moment, t) => moment.char !== chars[t]);
    if (differs >= 0) this.moments.length = differs;
  }

  /** Read the rest of the characters, and yield after each. */
  *readOn(chars) {
    const { network, moments } = this;
    const opened = network.read(network.opening);
    // A model of lines reads each line from the same state, as it was trained to.
    let state = moments.at(-1)?.state ?? (network.lines ? opened : undefined);
    for (const char of chars.slice(moments.length)) {
      const moment = { char, known: network.ids.has(char) };
      if (moment.known && state) {
        const p = network.probabilities(state);
        moment.loss = -Math.log(p[network.ids.get(char)]);
        moment.guesses = topGuesses(network, p);
      }
      if (moment.known) state = network.lines && char === "\n" ? opened : network.read(char, state);
      moments.push({ ...moment, state });
      yield;
    }
    this.nextGuesses = topGuesses(network, network.probabilities(state ?? opened));
  }
}
