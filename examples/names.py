"""Learn from a list of names, and make up new ones.

python examples/names.py [FILE] [STEPS]        FILE has one name on each line
"""

import random
import sys
import tempfile

from minirnn import read_text, train

rng = random.Random(0)
CONSONANTS = ["b", "d", "k", "l", "m", "n", "r", "s", "t", "v", "br", "th"]
FAMILIES = [("aou", ["ra", "na", "mor", "dun"]), ("ei", ["lin", "wen", "riel", "s"])]


def made_up_name() -> str:
    """A name keeps to one family of vowels, and its ending depends on the family."""
    vowels, endings = rng.choice(FAMILIES)
    syllables = [rng.choice(CONSONANTS) + rng.choice(vowels) for _ in range(rng.randint(2, 3))]
    return ("".join(syllables) + rng.choice(endings)).capitalize()


made_up = "\n".join(made_up_name() for _ in range(3000))
text = read_text(sys.argv[1]) if len(sys.argv) > 1 else made_up
steps = int(sys.argv[2]) if len(sys.argv) > 2 else 600

# With lines=True, each name is read from a zero state, and the model learns where names end.
with tempfile.TemporaryDirectory() as folder:  # name a folder of your own to keep the run
    run = train(text, folder, lines=True, hidden=48, layers=1, steps=steps, quiet=True)

print(f"validation loss {run.val_loss:.3f}")
print(f"the best n-gram (n = {run.ngram.order}) gets {run.ngram.loss:.3f}\n")

for name in run.model.samples(12, temperature=0.8, seed=0):
    print(f"{name} (copied from the list)" if run.model.copied(name) else name)

start = text.strip()[0]
print(f"\nStarting with {start}:", ", ".join(run.model.samples(5, prime=start, seed=0)))
