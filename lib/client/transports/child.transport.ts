import { once } from 'node:events';
import { existsSync } from 'node:fs';
import type { JSONRPCMessage, Transport } from '@modelcontextprotocol/client';
import { isObject, parseJson } from '../../support/json.js';
import { LineSplitter } from '../../support/line-splitter.js';
import { quote } from '../../support/text.js';
import { ignore, settlesWithin } from '../../support/waiting.js';
import { ConnectionError, PrivateDetails } from '../connection.error.js';
import type { StdioServerEntry } from '../server-entry.js';
import { oversizedResponse } from './oversized.js';
import { ProcessTree } from './process-tree.js';
import { withoutSecrets } from './secrets.js';
import { type Hide, tidyMessage } from './tidy-message.js';

const TAIL_LENGTH = 4000;
const TAIL_LINES = 20;
const LAST_WORDS_MS = 200;

/** Stdio to a child. Unlike the SDK's, it outlives a huge message, says why the child ended, and leaves none behind. */
export class ChildTransport implements Transport {
  onmessage?: Transport['onmessage'];
  onerror?: (error: Error) => void;
  onclose?: () => void;

  private tree?: ProcessTree;
  /** Settles once the child has gone, with the reason. */
  private end?: Promise<ConnectionError>;
  private closing?: Promise<void>;
  private readonly hide: Hide = (text) => withoutSecrets(text, Object.values(this.entry.env ?? {}), '[env]');
  /** The end of what the child wrote to stderr. The SDK knows a stdio transport by this and `pid`. */
  stderr = '';
  pid?: number;

  constructor(
    private readonly entry: StdioServerEntry,
    private readonly limit: number,
  ) {}

  async start(): Promise<void> {
    const { child, exited } = (this.tree = new ProcessTree(this.entry));
    this.pid = child.pid;
    await once(child, 'spawn').catch((error: unknown) => {
      throw this.notStarted(error as NodeJS.ErrnoException);
    });

    const lines = new LineSplitter(this.limit, {
      line: (text) => this.receive(text),
      discarded: (id) => id !== undefined && this.onmessage?.(oversizedResponse(id)),
    });
    child.stdin.on('error', ignore);
    child.stdout.on('data', (chunk: Buffer) => lines.push(chunk)).on('error', ignore);
    child.stderr.setEncoding('utf8').on('error', ignore);
    child.stderr.on('data', (text: string) => (this.stderr = (this.stderr + text).slice(-TAIL_LENGTH)));

    // What the child started may hold its pipes open, so no event is waited for long.
    const drained = once(child, 'close').catch(ignore);
    const signs = [exited, once(child.stdout, 'end'), once(child.stdin, 'close')];
    this.end = Promise.race(signs)
      .catch(ignore)
      .then(() => settlesWithin(LAST_WORDS_MS, drained))
      .then(() => this.ended());
    void this.end.then(async (fault) => {
      lines.flush();
      // Those whose message never left hear that first.
      await new Promise(setImmediate);
      if (!this.closing) this.onerror?.(fault);
      await this.close();
    });
  }

  /** A write that fails may have got through in part. Its request is lost with the connection, not unsent. */
  async send(message: JSONRPCMessage): Promise<void> {
    const stdin = this.tree?.child.stdin;
    if (!stdin?.writable) {
      const { message: why, cause } = (await this.end) ?? this.ended();
      throw new ConnectionError('unsent', why, { cause });
    }
    // The messages of one tick share a system call.
    if (stdin.writableCorked === 0) {
      stdin.cork();
      process.nextTick(() => stdin.uncork());
    }
    stdin.write(`${JSON.stringify(message)}\n`);
  }

  close(): Promise<void> {
    if (!this.closing) {
      this.closing = this.stop();
      this.onclose?.();
    }
    return this.closing;
  }

  private async stop(): Promise<void> {
    await this.tree?.stop();
    for (const stream of this.tree?.child.stdio ?? []) stream?.destroy();
  }

  /** Servers print banners and logs to stdout. */
  private receive(text: string): void {
    for (const message of [parseJson(text.trim())].flat()) {
      if (isObject(message) && message.jsonrpc === '2.0')
        this.onmessage?.(tidyMessage(message, this.hide) as JSONRPCMessage);
    }
  }

  private notStarted({ code }: NodeJS.ErrnoException): ConnectionError {
    const { command, cwd } = this.entry;
    const details =
      cwd && !existsSync(cwd)
        ? `Its cwd, ${quote(cwd)}, does not exist.`
        : `Check that ${quote(command)} is an executable on the PATH. Its arguments go in args.`;
    return new ConnectionError('unsent', `it could not be started, ${code}`, {
      cause: new PrivateDetails(details),
    });
  }

  private ended(): ConnectionError {
    const { exitCode, signalCode } = this.tree?.child ?? {};
    const how =
      typeof exitCode === 'number'
        ? `exit code ${exitCode}`
        : signalCode
          ? `signal ${signalCode}`
          : 'a closed pipe';
    const lines = this.hide(this.stderr).trim().split(/\r?\n/).slice(-TAIL_LINES).join('\n');
    const cause = lines ? new PrivateDetails(`Its stderr ended with ${JSON.stringify(lines)}`) : undefined;
    return new ConnectionError('lost', `it ended with ${how}`, { cause });
  }
}
