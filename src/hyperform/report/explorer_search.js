// ---- Search. It ignores case, accents, spacing and punctuation, and a word may also match the name of an ancestor.

const SEPARATORS = /[\s\p{P}\p{Cf}>]+/gu;
// Letters with a stroke, which Unicode does not decompose into a letter and an accent.
const PLAIN_LETTERS = { "\u00f8": "o", "\u0142": "l", "\u0111": "d", "\u00e6": "ae", "\u0153": "oe" };

const folded = text =>
  text
    .normalize("NFKD")
    .toUpperCase()
    .toLowerCase()
    .replace(/\p{M}/gu, "")
    .replace(/[\u00f8\u0142\u0111\u00e6\u0153]/g, letter => PLAIN_LETTERS[letter])
    .replaceAll("\u03c2", "\u03c3"); // The final sigma.
const compact = text => folded(text).replace(SEPARATORS, "");

let searchKeys; // For each item: its name, id and synonyms, each compact and between line breaks. Built on first use.

// The terms from the root down to an item's parent.
function ancestorsOf(item) {
  const ancestors = [];
  for (let at = parentOf(item); isTree && at !== ROOT; at = parentOf(at)) ancestors.push(at);
  return ancestors.reverse();
}

// How well an item matches, from 5 for its exact name down to 1 for words that are partly in its path, or else 0.
function matchQuality(item, words, query) {
  const key = searchKeys[item];
  if (key.startsWith(`\n${query}\n`)) return 5;
  if (key.includes(`\n${query}\n`)) return 4;
  if (key.includes(`\n${query}`)) return 3;
  const missing = words.filter(word => !key.includes(word));
  if (!missing.length) return key.includes(`${words.at(-1)}\n`) ? 2.5 : 2;
  // A path is typed from the top down, so its last word belongs to the item itself.
  if (!key.includes(words.at(-1))) return 0;
  const ancestors = ancestorsOf(item);
  return missing.every(word => ancestors.some(ancestor => searchKeys[ancestor].includes(word))) ? 1 : 0;
}

// All the items that match a text, the best first.
function search(text) {
  searchKeys ??= data.ids.map((id, item) => {
    const texts = [nameOf(item), id, ...(data.synonyms?.[item].split("; ") ?? [])];
    return `\n${texts.map(compact).join("\n")}\n`;
  });
  const typed = text.trim();
  const words = folded(typed).split(SEPARATORS).filter(Boolean);
  const query = words.join("");
  const matches = [];
  for (let item = 0; typed && item < itemCount; item++) {
    // What is typed exactly comes first, since punctuation may be all that tells two ids apart.
    const isExact = nameOf(item) === typed || data.ids[item] === typed;
    const quality = isExact ? 6 : words.length && matchQuality(item, words, query);
    if (quality) matches.push({ item, score: 100 * quality + importance[item] - nameOf(item).length / 4 });
  }
  return matches.sort((one, other) => other.score - one.score).map(match => match.item);
}
