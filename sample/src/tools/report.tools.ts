import { setTimeout as sleep } from 'node:timers/promises';
import { EnableTool, Tool, type ToolContext } from 'nestjs-mcp-tools';
import { z } from 'zod';
import { OrdersService } from '../orders/orders.service.js';

const Period = z.object({ months: z.int().min(1).max(120).default(24) });

@EnableTool()
export class ReportTools {
  constructor(private readonly orders: OrdersService) {}

  @Tool({
    description: 'Add up the sales of the last months. It takes two seconds for each month',
    inputSchema: Period,
    task: true,
    annotations: { readOnlyHint: true, idempotentHint: true },
  })
  async salesReport(
    { months }: z.infer<typeof Period>,
    { progress, signal }: ToolContext,
  ): Promise<{ months: number; orders: number; euros: number }> {
    for (let month = 1; month <= months; month++) {
      progress(month, months, `Month ${month} of ${months}`);
      // A real shop would wait for its data warehouse here.
      await sleep(2000, undefined, { signal });
    }
    const sold = this.orders.list().filter(({ status }) => status !== 'cancelled');
    return { months, orders: sold.length, euros: sold.reduce((sum, { total }) => sum + total, 0) };
  }
}
