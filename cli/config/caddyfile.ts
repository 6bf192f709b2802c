import { globSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { ConfigError, type Environment } from "./config_error.ts";
import { type Directive, nameOf, nest } from "./directive.ts";
import { readText } from "./read_text.ts";
import { substitute } from "./substitute.ts";
import { type Token, tokenize } from "./tokenize.ts";

const MAX_IMPORT_DEPTH = 16;
const MAX_WORDS = 200_000;
const MAX_CHARACTERS = 16 * 1024 * 1024;

/** Puts an import's arguments in the place of `{args[0]}`, `{args[1:]}` and the older `{args.0}`. */
function withArguments(word: Token, args: Token[]): Token[] {
  const range = /^\{args\[(\d*):(\d*)\]\}$/.exec(word.text);
  if (range) return args.slice(Number(range[1]), range[2] ? Number(range[2]) : undefined);
  const [variables, unresolved] = [new Set(word.variables), new Set(word.unresolved)];
  let length = word.text.length;
  const text = word.text.replace(/\{args(?:\[(\d+)\]|\.(\d+))\}/g, (whole, index, older) => {
    const arg = args[Number(index ?? older)];
    if (!arg) throw new ConfigError(word.place, `${whole} has no value: add it to the import`);
    if ((length += arg.text.length) > MAX_CHARACTERS) throw tooLarge(word.place);
    arg.variables.forEach((name) => variables.add(name));
    // A variable that gave nothing has shifted every argument after it.
    for (const earlier of args.slice(0, args.indexOf(arg) + 1)) {
      earlier.unresolved.forEach((name) => unresolved.add(name));
    }
    return arg.text;
  });
  return [{ ...word, text, variables: [...variables], unresolved: [...unresolved] }];
}

/** The lines that stand for `{block}` or `{blocks.KEY}`, or `undefined` for any other line. */
function blockFor(directive: Directive, { block = [] }: Directive): Directive[] | undefined {
  const match = /^\{(?:block|blocks\.(.+))\}$/.exec(nameOf(directive));
  if (!match) return undefined;
  if (match[1] === undefined) return block;
  const entry = block.find((line) => nameOf(line) === match[1]);
  if (entry && entry.words.length > 1) return [{ ...entry, words: entry.words.slice(1) }];
  return entry?.block ?? [];
}

function tooLarge(place: string): ConfigError {
  const limits = `${MAX_WORDS} words or ${MAX_CHARACTERS} characters`;
  return new ConfigError(place, `the configuration grows past ${limits}: import less`);
}

/** Where some lines were written, and the chain of imports that led to them, innermost last. */
interface Scope {
  folder: string;
  imports: Directive[];
}

/** Parses a Caddyfile, replacing its variables, snippets and imports. */
export function parseCaddyfile(
  text: string,
  file: string | undefined,
  environment: Environment,
): Directive[] {
  const snippets = new Map<string, { lines: Directive[]; folder: string }>();
  let [wordCount, characterCount] = [0, 0];

  function parse(text: string, file: string | undefined): Directive[] {
    return nest(tokenize(substitute(text, file, environment)));
  }

  /** Counts what imports copy, since a few snippets can double each other many times. */
  function count({ words, block, place }: Directive): void {
    wordCount += words.length + 1;
    for (const word of words) characterCount += word.text.length;
    if (wordCount > MAX_WORDS || characterCount > MAX_CHARACTERS) throw tooLarge(place);
    block?.forEach(count);
  }

  function load(directive: Directive, { folder, imports }: Scope): Directive[] {
    const { place, words: [, target] } = directive;
    if (!target) throw new ConfigError(place, `write "import SNIPPET" or "import FILE"`);
    if (imports.length >= MAX_IMPORT_DEPTH) {
      const problem = `imports nest more than ${MAX_IMPORT_DEPTH} deep: does this import itself?`;
      throw new ConfigError(place, problem);
    }
    imports = [...imports, directive];
    const snippet = snippets.get(target.text);
    if (snippet) return expand(snippet.lines, { folder: snippet.folder, imports });
    const pattern = isAbsolute(target.text) ? target.text : join(folder, target.text);
    const paths = /[*?[]/.test(target.text) ? globSync(pattern).sort() : [pattern];
    return paths.flatMap((path) =>
      expand(parse(readText(path, place), path), { folder: dirname(path), imports })
    );
  }

  function expand(lines: Directive[], scope: Scope): Directive[] {
    const importer = scope.imports.at(-1);
    const args = importer?.words.slice(2);
    return lines.flatMap((line) => {
      const snippet = line.block && /^\((.+)\)$/.exec(nameOf(line))?.[1];
      if (snippet) {
        if (snippets.has(snippet)) throw new ConfigError(line.place, "rename this second snippet");
        snippets.set(snippet, { lines: line.block!, folder: scope.folder });
        return [];
      }
      const passed = importer && blockFor(line, importer);
      passed?.forEach(count);
      if (passed) return passed;
      const words = args ? line.words.flatMap((word) => withArguments(word, args)) : line.words;
      count({ words, place: line.place });
      if (words.length === 0 && !line.block) return [];
      const directive = { ...line, words, block: line.block && expand(line.block, scope) };
      return nameOf(directive) === "import" ? load(directive, scope) : [directive];
    });
  }

  return expand(parse(text, file), { folder: dirname(file ?? "."), imports: [] });
}
