import { ConflictException, Injectable, NotFoundException } from '@nestjs/common';

export interface Order {
  id: string;
  item: string;
  status: 'open' | 'shipped' | 'cancelled';
  total: number;
  /** For the shop alone. The tools' `outputSchema` leaves it out. */
  margin: number;
}

@Injectable()
export class OrdersService {
  private readonly orders: Order[] = [
    { id: '1001', item: 'Sencha, 100 g', status: 'shipped', total: 12.5, margin: 4.1 },
    { id: '1002', item: 'Cast iron teapot', status: 'open', total: 64, margin: 21 },
  ];

  list(status?: Order['status']): Order[] {
    return this.orders.filter((order) => !status || order.status === status);
  }

  find(id: string): Order {
    const order = this.orders.find((candidate) => candidate.id === id);
    if (!order) throw new NotFoundException(`No order ${id}`);
    return order;
  }

  cancel(id: string): void {
    const order = this.find(id);
    if (order.status !== 'open') throw new ConflictException(`Order ${id} is already ${order.status}`);
    order.status = 'cancelled';
  }
}
