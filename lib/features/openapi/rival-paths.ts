import { unescape } from 'node:querystring';

/** One segment of a path, in lower case: a literal text, or the texts before and after its values. */
type Step = readonly [literal: string] | readonly [start: string, end: string];

/**
 * The other operations that a value in one path could lead to, as `all` leads from `/people/{id}` to `/people/all`.
 * Routers differ in which they prefer, so any that matches counts.
 */
export class RivalPaths {
  private readonly own: Step[];
  private readonly others: Step[][];

  /** `all` are the paths of the document that have the same method. */
  constructor(path: string, all: readonly string[]) {
    const own = (this.own = stepsOf(path));
    const firstValue = own.findIndex((step) => step.length > 1);
    const start = own.slice(0, firstValue).map(([literal]) => literal);
    const startsAlike = (other: Step[]): boolean => start.every((text, index) => fits(other[index], text));
    this.others = firstValue < 0 ? [] : all.map(stepsOf).filter(startsAlike);
  }

  /** Some routers decode a path before they split it, and some after. */
  take(path: string): boolean {
    if (this.others.length === 0) return false;
    const readings = [
      segmentsOf(path).map((text) => unescape(text).toLowerCase()),
      segmentsOf(unescape(path)),
    ];
    return readings.some((texts) => this.others.some((other) => this.takes(other, texts)));
  }

  private takes(other: Step[], texts: string[]): boolean {
    if (other.length !== texts.length) return false;
    // Rails reads a last `.json` as the format of the answer.
    const fitsAt = (step: Step, index: number, text = texts[index] as string): boolean =>
      fits(step, text) || (index === texts.length - 1 && fits(step, text.replace(/\.\w{1,8}$/, '')));
    if (!other.every((step, index) => fitsAt(step, index))) return false;
    const isNarrower = (step: Step, index: number): boolean => {
      const own = this.own[index] as Step;
      return own.length > 1 && step.join('').length > own.join('').length;
    };
    return other.length !== this.own.length || other.some(isNarrower);
  }
}

function segmentsOf(path: string): string[] {
  return path.toLowerCase().split(/[/\\]/).filter(Boolean);
}

function stepsOf(path: string): Step[] {
  return segmentsOf(path.split(/[#?]/)[0] as string).map((segment) => {
    const [start = '', ...rest] = segment.split(/\{[^{}]+\}/);
    return rest.length > 0 ? [start, rest.at(-1) as string] : [start];
  });
}

function fits([start, end]: Step | [] = [], text: string): boolean {
  if (start === undefined || end === undefined) return text === start;
  return text.length > start.length + end.length && text.startsWith(start) && text.endsWith(end);
}
