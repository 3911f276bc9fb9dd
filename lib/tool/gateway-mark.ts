import { createHmac } from 'node:crypto';
import type { ToolCallback } from './tool.types.js';

/** The `_meta` key of a listed tool or a call that names the gateways which it has passed. */
const VIA = 'nestjs-mcp-tools/via';
const MARK_LENGTH = 16;
/** More than any real chain has. It also ends a loop whose gateways keep changing their marks. */
const MAX_HOPS = 16;

/**
 * How a gateway knows a tool or a call that has been through it before. It adds its mark to the `_meta` of what it
 * passes on. The mark is a hash of its name and its exposed servers, so that all its replicas have the same one.
 */
export class GatewayMark {
  /** Unset in an app that is no gateway. */
  private mark?: string;
  private markedLists = new WeakMap<readonly ToolCallback[], readonly ToolCallback[]>();
  private markedTools = new WeakMap<ToolCallback, ToolCallback>();

  /** With a `secret`, a client cannot even test a guess of the servers' addresses against the mark. */
  constructor(
    private readonly appName: string,
    private readonly secret = '',
  ) {}

  /** `servers` describe the exposed servers, in any order. */
  setServers(servers: readonly string[]): void {
    const hash = createHmac('sha256', this.secret).update(
      JSON.stringify([VIA, this.appName, [...servers].sort()]),
    );
    const mark = servers.length > 0 ? hash.digest('base64url').slice(0, MARK_LENGTH) : undefined;
    if (mark === this.mark) return;
    this.mark = mark;
    this.markedLists = new WeakMap();
    this.markedTools = new WeakMap();
  }

  /** Whether the tool or call with this `_meta` has come round to this gateway again. */
  isIn(meta: unknown): boolean {
    const marks = marksIn(meta);
    return marks.length >= MAX_HOPS || (this.mark !== undefined && marks.includes(this.mark));
  }

  /** The `_meta` entry for what came with `meta`, and is passed on. */
  onward(meta: unknown): Record<string, string[]> | undefined {
    const marks = marksIn(meta);
    if (this.mark !== undefined) marks.push(this.mark);
    return marks.length > 0 ? { [VIA]: marks } : undefined;
  }

  /** The tools as they are listed. The same list gives the same array, which endpoints cache their answers by. */
  onTools(tools: readonly ToolCallback[]): readonly ToolCallback[] {
    if (this.mark === undefined) return tools;
    const marked = this.markedLists.get(tools) ?? tools.map((tool) => this.onTool(tool));
    this.markedLists.set(tools, marked);
    return marked;
  }

  private onTool(tool: ToolCallback): ToolCallback {
    const marked = this.markedTools.get(tool) ?? {
      ...tool,
      _meta: { ...tool._meta, ...this.onward(tool._meta) },
    };
    this.markedTools.set(tool, marked);
    return marked;
  }
}

/** A `_meta` less its marks, which change with a gateway's address. An entry that holds anything else stays. */
export function withoutMarks(meta: Record<string, unknown>): Record<string, unknown> {
  const { [VIA]: given, ...rest } = meta;
  const marks = marksIn(meta).filter((mark) => /^[\w-]+$/.test(mark));
  return Array.isArray(given) && given.length === marks.length ? rest : meta;
}

/** Anyone can write this entry, so only what looks like marks is read, and only so many. */
function marksIn(meta: unknown): string[] {
  const given = (meta as Record<string, unknown> | null | undefined)?.[VIA];
  if (!Array.isArray(given)) return [];
  return given
    .slice(0, MAX_HOPS)
    .filter((mark): mark is string => typeof mark === 'string' && mark.length === MARK_LENGTH);
}
