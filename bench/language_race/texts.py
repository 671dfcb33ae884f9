"""What the models read."""

import random

QUESTION = [{"role": "user", "content": "Why is the sky blue?"}]
FREE_TEXT = [{"role": "user", "content": "Tell me a long story about a lighthouse keeper."}]

# Written for this benchmark, so that no model knows it by heart. It has 300 words.
ESSAY = """\
The ferry to the island leaves twice a day, and in winter the second crossing is often \
cancelled. People who live there have learned to plan around the weather. They keep flour, \
candles and spare batteries in the cupboard, and they never promise to attend a meeting on the \
mainland before they have looked at the sea.

For many years the island had no doctor. A nurse handled small injuries in a room behind the \
post office, while serious cases had to wait for the boat. That changed when a retired surgeon \
bought the old school building and offered to see patients on three mornings a week. She \
expected a quiet life, but soon found herself teaching first aid, ordering medicine and advising \
the council about drinking water.

The greatest problem today is housing. Visitors pay high prices for cottages in summer, so \
owners prefer to leave them empty for the rest of the year. Young families cannot compete, and \
several have moved away. Last spring the council decided to build twelve small houses near the \
harbour, which will be rented only to people who work on the island. The first tenants should \
receive their keys in October.

Nobody believes that twelve houses will solve everything. The shop still struggles to make a \
profit, the pier needs expensive repairs, and the cable that brings electricity is nearly fifty \
years old. Yet the mood has improved. Two children started school this year, a carpenter has \
opened a workshop, and the football team has enough players for the first time in a decade. When \
the ferry arrives on Friday evening, half the village walks down to meet it, partly to collect \
parcels and partly to see who has decided to come home again, and whether they have brought any \
furniture with them."""

_TYPOS = 15


def with_typos() -> list[dict[str, str]]:
    """A request to correct the essay, in some of whose words two letters are swapped."""
    words = ESSAY.split(" ")
    long = [index for index, word in enumerate(words) if len(word) > 5 and word.isalpha()]
    for index in random.Random(0).sample(long, _TYPOS):
        word = words[index]
        words[index] = word[:2] + word[3] + word[2] + word[4:]
    request = "Correct the typos in this text. Reply with the whole corrected text, and no more."
    return [{"role": "user", "content": f"{request}\n\n{' '.join(words)}"}]
