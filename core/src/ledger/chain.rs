//! Doubly linked lists threaded through the slots of a vector, so that any member moves or leaves in constant time.

pub(super) type Slot = u32;
const END: Slot = Slot::MAX;

#[derive(Clone, Copy, Debug)]
pub(super) struct Link {
    newer: Slot,
    older: Slot,
}

impl Link {
    pub const NONE: Self = Self { newer: END, older: END };

    pub fn older(self) -> Option<Slot> {
        (self.older != END).then_some(self.older)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Chain {
    newest: Slot,
    oldest: Slot,
    pub len: u32,
}

impl Chain {
    pub const EMPTY: Self = Self { newest: END, oldest: END, len: 0 };

    pub fn newest(&self) -> Option<Slot> {
        (self.newest != END).then_some(self.newest)
    }

    pub fn oldest(&self) -> Option<Slot> {
        (self.oldest != END).then_some(self.oldest)
    }

    pub fn push(&mut self, links: &mut [Link], slot: Slot) {
        if let Some(link) = links.get_mut(slot as usize) {
            *link = Link { newer: END, older: self.newest };
        }
        *links.get_mut(self.newest as usize).map_or(&mut self.oldest, |link| &mut link.newer) = slot;
        self.newest = slot;
        self.len += 1;
    }

    pub fn remove(&mut self, links: &mut [Link], slot: Slot) {
        let Some(&Link { newer, older }) = links.get(slot as usize) else { return };
        *links.get_mut(newer as usize).map_or(&mut self.newest, |link| &mut link.older) = older;
        *links.get_mut(older as usize).map_or(&mut self.oldest, |link| &mut link.newer) = newer;
        self.len -= 1;
    }
}
