import { randomBytes } from 'node:crypto';
import {
  type ClientCapabilities,
  type RequestId,
  SUPPORTED_PROTOCOL_VERSIONS,
} from '@modelcontextprotocol/server';
import { digest } from '../../../support/text.js';
import type { ReplicaEvents } from '../../replica-events.js';

/** A bit each, in this order. Add only at the end: clients hold ids across a deployment. */
const FLAGS = [
  ['elicitation'],
  ['elicitation', 'form'],
  ['elicitation', 'url'],
  ['sampling'],
  ['sampling', 'tools'],
  ['sampling', 'context'],
  ['roots'],
] as const;
const SESSION_ID = /^([\w-]{22})\.(\d{4}-\d\d-\d\d)\.(\d{1,9})$/;

type Tree = Record<string, Record<string, object> | undefined>;

/**
 * A session of the 2025 revisions, which nothing stores. Its id is `<random>.<version>.<capability bits>`:
 * all that any replica needs to know. It grants nothing, so it is not signed.
 */
export class Session {
  private constructor(
    readonly id: string,
    readonly version: string,
    private readonly bits: number,
    private readonly identity: string,
    private readonly replicas: ReplicaEvents,
  ) {}

  static newId(version: string, capabilities: ClientCapabilities = {}): string {
    const bits = FLAGS.reduce((sum, [name, part], index) => {
      const declared = (capabilities as Tree)[name];
      return (part ? declared?.[part] : declared) ? sum + 2 ** index : sum;
    }, 0);
    return `${randomBytes(16).toString('base64url')}.${version}.${bits}`;
  }

  /** `undefined` for an id that no replica could have made. */
  static read(id: string, identity: string, replicas: ReplicaEvents): Session | undefined {
    const [, , version = '', bits] = SESSION_ID.exec(id) ?? [];
    return SUPPORTED_PROTOCOL_VERSIONS.includes(version)
      ? new Session(id, version, Number(bits), identity, replicas)
      : undefined;
  }

  get capabilities(): ClientCapabilities {
    const capabilities: Tree = {};
    FLAGS.forEach(([name, part], index) => {
      if (this.bits & (2 ** index)) Object.assign((capabilities[name] ??= {}), part && { [part]: {} });
    });
    return capabilities;
  }

  /** Names this caller's use of the session. Another user with the same id has another key. */
  get key(): string {
    return digest(`${this.id} ${this.identity}`);
  }

  /** Sends something to whichever replica waits for it in this session. */
  tell(what: 'answer' | 'cancel' | 'end', id?: RequestId, content?: unknown): void {
    this.replicas.publish(this.topic(what, id), { from: this.key, content });
  }

  /** Hears only from the same caller. Returns the function that stops listening. */
  on<Content>(
    what: 'answer' | 'cancel' | 'end',
    id: RequestId | undefined,
    listener: (content: Content) => void,
  ): () => void {
    return this.replicas.on<{ from: string; content: Content }>(this.topic(what, id), ({ from, content }) => {
      if (from === this.key) listener(content);
    });
  }

  private topic(what: string, id: RequestId | undefined): string {
    return `${what} ${this.id} ${typeof id} ${id}`;
  }
}
