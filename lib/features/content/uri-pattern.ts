import { UriTemplate } from '@modelcontextprotocol/server';
import { attempt } from '../../support/errors.js';
import { withinTime } from '../../support/event-loop.js';

const MAX_URI_LENGTH = 8192;
const QUERY = /(?:\{[?&][^}]*\})+$/;
/** Two variables in one segment, or two that may span segments. Only then can a URI be split among them in several ways. */
const AMBIGUOUS_VARIABLES = /\}[^/{]*\{(?!\/)|\{[+#?&].*\{[+#?&]|\{[?&][^}]*,/;
/** Trying this many splits takes a few milliseconds at most, so it needs no time limit. */
const FEW_SPLITS = 1_000_000;
const MATCH_MS = 20;

/** Matches URIs to an RFC 6570 template. Unlike with the SDK's, a query may omit variables or reorder them. */
export class UriPattern {
  readonly variableNames: string[];
  private readonly path: UriTemplate;
  /** The query variables as the template spells them. The name of a list ends in `*`. */
  private readonly queryNames: string[];

  constructor(template: string) {
    const query = template.replace(QUERY, '').includes('?') ? '' : (QUERY.exec(template)?.[0] ?? '');
    this.variableNames = new UriTemplate(template).variableNames;
    this.path = new UriTemplate(template.slice(0, template.length - query.length));
    this.queryNames = query.match(/[^{}?&,\s]+/g) ?? [];
    if (!matchesOwnExpansion(this.path)) {
      throw new Error(
        `URIs cannot be matched to ${template}. Give each variable its own braces, as in {a},{b} or #{a}, and write {+path} for several segments.`,
      );
    }
  }

  /** The decoded variables, or `undefined` for a URI that does not fit. */
  match(uri: string): object | undefined {
    const queryAt = this.queryNames.length > 0 && uri.includes('?') ? uri.indexOf('?') : uri.length;
    const ofPath = uri.length <= MAX_URI_LENGTH ? this.matchPath(uri.slice(0, queryAt)) : null;
    if (!ofPath) return undefined;

    const query = new URLSearchParams(uri.slice(queryAt));
    const ofQuery = this.queryNames.flatMap((written) => {
      const name = written.replace(/\*$/, '');
      return query.has(name)
        ? [[name, name === written ? query.get(name) : query.getAll(name)] as const]
        : [];
    });
    const decode = (value: string | string[]): unknown =>
      Array.isArray(value) ? value.map(decodeURIComponent) : decodeURIComponent(value);
    const decoded = attempt(() => Object.entries(ofPath).map(([name, value]) => [name, decode(value)]));
    // A broken percent escape names no resource.
    return decoded && Object.fromEntries([...decoded, ...ofQuery]);
  }

  /** The SDK's regular expression tries every split of a URI that does not fit, which can take hours. */
  private matchPath(uri: string): ReturnType<UriTemplate['match']> | undefined {
    const { path } = this;
    const mayStall =
      AMBIGUOUS_VARIABLES.test(String(path)) && uri.length ** path.variableNames.length > FEW_SPLITS;
    return mayStall ? withinTime(MATCH_MS, () => path.match(uri)) : path.match(uri);
  }
}

/** Whether the SDK can match the template's own expansion. It expands some forms that it can never match. */
function matchesOwnExpansion(template: UriTemplate): boolean {
  const sample = Object.fromEntries(template.variableNames.map((name, index) => [name, `v${index}`]));
  const read = template.match(template.expand(sample));
  const listsSegments = /\{[/.][^}]*\*/.test(String(template));
  return !listsSegments && Object.entries(sample).every(([name, value]) => String(read?.[name]) === value);
}
