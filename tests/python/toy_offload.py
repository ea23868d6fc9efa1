"""The toy engine with a pool on the host, and a mistake for each of the device's rules."""

import numpy as np
from toy_engine import Engine, numbers

HOST = -1
OFFLOAD_MISTAKES = {
    "reuses a block that is being stored": "DEVICE-1",
    "stores before the step is done": "DEVICE-1",
    "computes before the load is done": "DEVICE-1",
    "frees host memory that is being written": "DEVICE-2",
    "does not pin its host memory": "DEVICE-3",
    "loads into the next block": "ENGINE-1",
}


def address_of(array):
    return array.ctypes.data


class Offloading(Engine):
    """It stores a request's blocks as they are filled, and never waits on the host."""

    declares = ("transfers", "has_host_pool")

    def __init__(self, *arguments):
        super().__init__(*arguments)
        names = ("compute", "store", "load")
        self.streams = {name: self.device.add_stream(name, 0) for name in names}
        self.labels = {name: self.device.add_label(f"a {name}", "", "", 0) for name in names}
        self.device.allocate(address_of(self.memory), self.memory.nbytes, self.streams["compute"])
        self.on_host, self.stores, self.buffers = {}, {}, []

    def order(self, name, event, unless=None):
        if event is not None and self.mistake not in (unless, "never waits"):
            self.device.wait(self.streams[name], event)

    def event(self, name):
        return self.device.record(self.streams[name])

    def copy(self, name, target, source):
        columns = ([address_of(target)], [address_of(source)], [source.nbytes])
        self.device.copy(self.streams[name], self.labels[name], *map(numbers, columns))
        return self.event(name)

    def store(self, key, block):
        buffer = np.zeros_like(self.memory[0, block])
        self.buffers.append(buffer)
        if self.mistake != "does not pin its host memory":
            self.device.allocate(address_of(buffer), buffer.nbytes, HOST)
        self.order("store", self.event("compute"), "stores before the step is done")
        self.stores[block] = self.copy("store", buffer, self.memory[0, block])
        self.on_host[key] = buffer, self.stores[block]

    def make_ready(self, request, blocks):
        for block in blocks:
            for name in ("compute", "load"):
                self.order(name, self.stores.get(block), "reuses a block that is being stored")
        self.order("load", self.event("compute"))
        while request.computed + self.block < len(request.tokens):
            column = request.computed // self.block
            if (kept := self.on_host.get(self.key(request, column + 1))) is None:
                break
            self.order("load", kept[1])
            column += self.mistake == "loads into the next block"
            loaded = self.copy("load", self.memory[0, request.blocks[column]], kept[0])
            self.order("compute", loaded, "computes before the load is done")
            request.computed += self.block

    def forward(self):
        self.device.prepare(self.streams["compute"])
        tokens = super().forward()
        self.judge.hand_over(self.device)
        self.device.queue(self.streams["compute"], self.labels["compute"])
        return tokens

    def step(self):
        returned = super().step()
        for key, block in self.cached.items():
            if key not in self.on_host:
                self.store(key, block)
        return returned

    def reset(self, preempts):
        if self.mistake != "frees host memory that is being written":
            self.device.synchronize(self.device.record_card(0))
        for buffer, _ in self.on_host.values():
            self.device.release(address_of(buffer))
        self.on_host.clear()
        return super().reset(preempts)


class Backlogged(Offloading):
    """Once idle, it copies a block in each of 200 steps."""

    backlog = 200

    def step(self):
        if super().is_busy():
            return super().step()
        if self.mistake != "copies for ever":
            self.backlog -= 1
        self.device.synchronize(self.device.record_card(0))
        self.store("spare", 0)
        self.device.synchronize(self.stores[0])
        return []

    def is_busy(self):
        return super().is_busy() or self.backlog > 0
