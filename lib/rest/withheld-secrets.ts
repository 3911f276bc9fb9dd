import { WITHHELD } from '../call/app-credential.js';
import { goesToModel } from '../call/call-options.js';
import type { Call } from '../call/call.js';
import { LOCAL } from '../call/call.types.js';
import { branchesOf } from '../schema/json/walk.js';
import type { JsonSchema, SchemaIssue } from '../schema/schema.types.js';
import { holdsScalar, isObject, type JsonObject } from '../support/json.js';
import { quote } from '../support/text.js';

// A route was written for the app's own front end, which may be given a token or a key. A model would keep one in its
// transcript, and could be talked into passing it on.

/** The endings of the names of secrets. `passwordChangedAt` and `nextPageToken` are none. */
const SECRET_NAME =
  /(pass(word|wd|phrase)|secret|(api|private|secret|access|signing|encryption)[_-]?key|(access|refresh|auth|api|bearer|session|reset|verification|(^|[_-])id)[_-]?token)s?([_-]?(hash|digest))?$/i;
/** Any other `token` may also be a word or a currency, so its value decides. */
const OPAQUE_TOKEN = /^\S{20,}$/;
/** These lead to the next page or name a request, and the last is part of a signed link to one file. */
const PLAIN_TOKEN =
  /(page|paging|pagination|next|prev|previous|forward|backward|continuation|cursor|resumption|scroll|skip|delta|sync|change|lock|client|request|idempotency|amz-security)[_-]?token$/i;
/** Base64 of any JSON starts as a JWT does. A whole run is taken and then tested, so that none is scanned twice. */
const MAY_BE_JWT = /eyJ[\w.-]*[\w-]/g;
const JWT = /^eyJ[\w-]{7,}\.[\w-]*\./;
/** In an error, `password` mostly holds what is wrong with that field: a sentence, or a key such as `tooShort`. */
const COMPLAINT = /\s|^[a-z._]+$/i;
/** Fields inside a text: of XML, of JSON, and of a URL or a form. The groups are all before the value, the name, and the value. */
const FIELDS_IN_TEXT = [
  /(<(?:\w{1,32}:)?([\w-]{1,64})(?:\s[^<>]*)?>)(<!\[CDATA\[[^<]*?\]\]>|[^<]+(?=<\/))/g,
  /("([\w-]{1,64})"\s{0,9}:\s{0,9}")((?:[^"\\]|\\.){1,4096})(?=")/g,
  /((?:^|[?&#])([\w-]{1,64})=)([^?&#\s"'<>]+)/g,
];
/** A quick test of a whole response, which most fail. */
const MAY_HOLD_SECRET = /eyJ|passw|passp|secret|token|key/i;
const MAX_NAMED = 10;

export const HOLDS_MARKER = `holds "${WITHHELD}", which stands for a secret that was kept from you. Leave it out, so that the secret stays as it is`;

/** Whether an input's field takes a password or a token. */
export function asksForSecret(name: string): boolean {
  return SECRET_NAME.test(name) || isTokenName(name);
}

function isTokenName(name: string): boolean {
  return /token$/i.test(name) && !PLAIN_TOKEN.test(name);
}

/** The arguments that hold the marker. A record that is read and written back would otherwise lose its secret. */
export function markersIn(input: JsonObject): SchemaIssue[] {
  if (!holdsScalar(input, hasMarker)) return [];
  const names = Object.keys(input).filter((name) => holdsScalar(input[name], hasMarker));
  return names.map((name) => ({ path: [name], message: HOLDS_MARKER }));
}

function hasMarker(value: unknown): boolean {
  return typeof value === 'string' && value.includes(WITHHELD);
}

const logged = new WeakSet<object>();

/** Takes the secrets out of one response. The app's own code gets them, so for its calls nothing changes. */
export class Withholding {
  private readonly names = new Set<string>();
  private keys = 0;

  private constructor(
    private readonly call: Call,
    private readonly isError: boolean,
  ) {}

  /** `undefined` if nothing in `text`, which is all of the response, has to be withheld from this caller. */
  static of(text: string, call: Call, isError = false): Withholding | undefined {
    return goesToModel(call.options) && MAY_HOLD_SECRET.test(text)
      ? new Withholding(call, isError)
      : undefined;
  }

  /** JSON data or a text, copied only where it changes. A field that `output` lists by name is let through. */
  from(data: unknown, output?: JsonSchema): unknown {
    const shown = this.visit(data, '', output ? [output] : [], output ?? {});
    const { operation, runtime } = this.call;
    if (shown !== data && !logged.has(operation)) {
      logged.add(operation);
      const advice =
        operation.definition.source === LOCAL
          ? " The tool's outputSchema lets through the fields that it lists."
          : '';
      runtime.log.warn(
        `${operation.displayName} gives secrets, which clients and models get as "${WITHHELD}": ${[...this.names].slice(0, MAX_NAMED).join(', ')}.${advice}`,
      );
    }
    return shown;
  }

  private visit(value: unknown, name: string, schemas: unknown[], root: JsonSchema): unknown {
    if (typeof value === 'string') return schemas.length > 0 ? value : this.text(value, name);
    if (typeof value !== 'object' || value === null) return value;
    const branches = schemas.flatMap((schema) => branchesOf(schema, root));
    const isList = Array.isArray(value);
    let copy: JsonObject | undefined;
    for (const [key, item] of Object.entries(value)) {
      const listed = branches.map(({ items, properties }) => (isList ? items : Object(properties)[key]));
      const shown = this.visit(item, isList ? name : key, listed.filter(isObject), root);
      const isJwt = key.includes('eyJ') && withoutJwts(key) !== key;
      if (shown === item && !isJwt) continue;
      copy ??= (isList ? [...value] : { ...value }) as JsonObject;
      if (isJwt) delete copy[key];
      // Numbered, so that several such keys stay apart.
      copy[isJwt ? `${this.text(key, name)} ${++this.keys}` : key] = shown;
    }
    return copy ?? value;
  }

  private text(text: string, name: string): string {
    const inField = (field: string, start: string, key: string, held: string): string =>
      this.isSecret(key, held) ? start + WITHHELD : field;
    let shown = this.isSecret(name, text) ? WITHHELD : text;
    if (MAY_HOLD_SECRET.test(shown))
      shown = FIELDS_IN_TEXT.reduce((rest, field) => rest.replace(field, inField), withoutJwts(shown));
    if (shown !== text) this.names.add(name ? quote(name) : 'a part of its text');
    return shown;
  }

  private isSecret(name: string, text: string): boolean {
    const isNamed = SECRET_NAME.test(name) || (isTokenName(name) && OPAQUE_TOKEN.test(text));
    return isNamed && text !== '' && !(this.isError && COMPLAINT.test(text));
  }
}

function withoutJwts(text: string): string {
  return text.replace(MAY_BE_JWT, (run) => (JWT.test(run) ? WITHHELD : run));
}
