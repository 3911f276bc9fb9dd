import jsTokens from 'js-tokens';

/** What the scan learns from a file's text, without running it. */
export interface SourceFacts {
  /** How many top-level classes it decorates with `@EnableTool`. */
  toolClasses: number;
  /** It starts an app, so loading it would start another. */
  startsApp: boolean;
  /** Its classes, if it uses `@Tool` but not `@EnableTool`. */
  unmarkedClasses: string[];
}

/** Reads TypeScript source, or its output from tsc, SWC or esbuild. Comments and strings are ignored. */
export function readSource(text: string): SourceFacts {
  const facts: SourceFacts = { toolClasses: 0, startsApp: false, unmarkedClasses: [] };
  if (!/\b(Enable)?Tool\b/.test(text)) return facts;

  const tokens = tokensOf(text);
  const names = new Set(['EnableTool']);
  const open: string[] = [];
  const classes = new Set<string>();
  let usesTool = false;

  tokens.forEach((token, index) => {
    const next = tokens[index + 1];
    // Compiled to CommonJS, a call reads `(0, library.EnableTool)(…)`.
    const called = next === '(' || (next === ')' && tokens[index + 2] === '(');
    const decorates = (): boolean =>
      called &&
      (tokens[index - 1] === '@' ||
        tokens[index - 3] === '@' ||
        open.findLast((sign) => sign !== '(') === '[');

    if (token === '{' || token === '[' || token === '(') open.push(token);
    else if (token === '}' || token === ']' || token === ')') open.pop();
    else if (token === 'EnableTool' && (next === 'as' || next === ':')) names.add(tokens[index + 2] ?? token);
    else if (names.has(token) && !open.includes('{') && decorates()) facts.toolClasses++;
    else if (token === 'Tool' && decorates()) usesTool = true;
    else if (token === 'class' && next && tokens[index - 1] !== 'abstract' && /^[A-Z]/.test(next))
      classes.add(next);
    else if ((token === 'NestFactory' && next === '.') || (token === 'bootstrapStdio' && called))
      facts.startsApp = true;
  });
  if (usesTool && !tokens.includes('EnableTool')) facts.unmarkedClasses = [...classes];
  return facts;
}

export function tokensOf(text: string): string[] {
  return [...jsTokens(text)]
    .filter(({ type }) => !/Comment|WhiteSpace|LineTerminator/.test(type))
    .map(({ value }) => value);
}
