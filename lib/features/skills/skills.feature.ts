import { z } from 'zod';
import { Content } from '../content/content.feature.js';
import type { FeatureDefinition } from '../feature-definition.js';

/** Serves a folder of Agent Skills. */
export const feature: FeatureDefinition<{ skills?: string | URL }> = {
  settings: {
    skills: z.custom(
      (folder) => (typeof folder === 'string' && folder !== '') || String(folder).startsWith('file:'),
      "expected a folder's path, or its file URL",
    ),
  },
  async create(app, { skills }) {
    if (!skills) return undefined;
    const { serveSkills } = await import('./skills.js');
    return serveSkills(skills, Content.of(app), app.policy.runtime.log);
  },
};
