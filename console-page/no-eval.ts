import { config } from 'zod/v4/core';

// Zod would try `new Function` when the SDK loads, and the browser would report that as a breach of the page's policy.
config({ jitless: true });
