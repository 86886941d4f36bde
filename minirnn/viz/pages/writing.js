// Draw characters from a network, one after another.

const LONGEST_LINE = 500;

/** Numbers in [0, 1) that a seed can repeat, from Lehmer's generator. */
function randomNumbers(seed) {
  const modulus = 2 ** 31 - 1;
  let x = 1 + Math.floor(seed * (modulus - 1));
  return () => {
    x = (x * 48271) % modulus;
    return x / modulus;
  };
}

/** The id at which the probabilities add up to `chance`, among the fewest that make up `topP`. */
function draw(p, topP, chance) {
  let ids = [...p.keys()];
  let mass = 1;
  if (topP < 1) {
    ids.sort((a, b) => p[b] - p[a]);
    let count = 0;
    for (mass = 0; mass < topP && count < ids.length; count++) mass += p[ids[count]];
    ids = ids.slice(0, count);
  }
  let left = chance * mass;
  for (const id of ids) {
    left -= p[id];
    if (left < 0) return id;
  }
  return ids.findLast((id) => p[id] > 0); // rounding left a little over
}

/**
 * Pass the prime and what follows it to `emit`, and yield after each character that is read.
 * `prime` is a list of known characters. `amount` counts lines or characters, as the model writes.
 */
function* write(network, { prime, amount, temperature, topP, stop, seed }, emit) {
  const random = randomNumbers(seed);
  let primed;
  for (const char of network.lines || !prime.length ? [network.opening, ...prime] : prime) {
    primed = network.read(char, primed);
    yield;
  }

  function* sample(length) {
    let state = primed;
    let tail = "";
    emit(prime.join(""));
    for (let t = 0; t < length; t++) {
      const char = network.chars[draw(network.probabilities(state, temperature), topP, random())];
      if (network.lines && char === "\n") return;
      emit(char);
      if (stop) {
        tail = (tail + char).slice(-stop.length);
        if (tail === stop) return;
      }
      state = network.read(char, state);
      yield;
    }
  }

  if (!network.lines) return yield* sample(amount);
  for (let line = 0; line < amount; line++) {
    yield* sample(LONGEST_LINE);
    emit("\n");
    yield;
  }
}
