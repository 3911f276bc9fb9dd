import { type Icon, isSpecType } from '@modelcontextprotocol/server';
import { z } from 'zod';
import { options, texts } from '../support/check-options.js';

/** A host loads an icon by itself, so a `javascript:` or `file:` URL must never reach it. */
const IMAGE_URL = /^(https?:\/\/|data:image\/)/i;

export const iconsOption = z.array(
  options({
    src: z.string().regex(IMAGE_URL, 'expected an https: URL, or a data: URL of an image'),
    mimeType: z.string().optional(),
    sizes: texts.optional(),
    theme: z.enum(['light', 'dark']).optional(),
  }),
);

/** Those of a remote server's icons that can be passed on. */
export function usableIcons(given: unknown): Icon[] | undefined {
  const icons = (Array.isArray(given) ? given : []).filter(
    (icon: unknown): icon is Icon => isSpecType.Icon(icon) && IMAGE_URL.test(icon.src),
  );
  return icons.length > 0 ? icons : undefined;
}
