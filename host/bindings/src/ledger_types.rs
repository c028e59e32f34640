//! The ledger's operations and answers as plain data.

/// Declares the types of [`agentwicket_core::ledger`], and conversions both ways.
///
/// `record` is the attribute for a struct, and `choice` that for an enum.
#[macro_export]
macro_rules! ledger_types {
    (record: #[$($record:tt)*], choice: #[$($choice:tt)*]) => {
        use $crate::core::{Owner, ledger};
        use $crate::{Error, convert_all};

        /// Operations to run in order, as one atomic step. There is one answer for each.
        #[$($record)*]
        #[derive(Clone, Debug, PartialEq)]
        pub struct Consult {
            /// The resource whose records are meant.
            pub resource: String,
            /// On whose behalf, as text to store and compare.
            pub owner: Option<String>,
            /// What to do.
            pub operations: Vec<Operation>,
        }

        /// One ledger operation. A record is own if its owner equals the consult's.
        #[$($choice)*]
        #[derive(Clone, Debug, PartialEq)]
        pub enum Operation {
            /// Takes one request from a quota.
            Count { caller: Option<String>, limit: u32 },
            /// Asks whether there is room for more owned records.
            CheckRoom {},
            /// Finds a record.
            Lookup { kind: String, id: String },
            /// Adds the entry unless its key exists.
            Claim { entry: Entry },
            /// Adds the entry, or replaces a record that is own or has no owner.
            Record { entry: Entry },
            /// Removes an own record.
            Forget { kind: String, id: String },
            /// Lists own tasks, the most recently added first.
            ListTasks { context: Option<String>, after: Option<String>, limit: u32 },
        }

        /// A record to store.
        #[$($record)*]
        #[derive(Clone, Debug, PartialEq)]
        pub struct Entry {
            /// What the ID names.
            pub kind: String,
            /// The ID, exactly.
            pub id: String,
            /// The name of the replica that holds it.
            pub replica: String,
            /// Text to keep with it.
            pub data: Option<String>,
            /// When it expires.
            pub lifetime: Lifetime,
        }

        /// When a record expires.
        #[$($choice)*]
        #[derive(Clone, Debug, PartialEq)]
        pub enum Lifetime {
            /// This long after its last use.
            Idle { seconds: u32 },
            /// This long after it was written.
            Fixed { seconds: u32 },
            /// Never.
            Forever {},
        }

        /// The result of one operation.
        #[$($choice)*]
        #[derive(Clone, Debug, PartialEq)]
        pub enum Answer {
            /// It was carried out.
            Done {},
            /// There is no such record.
            Missing {},
            /// The record is own.
            Found { replica: String, data: Option<String> },
            /// The record is not own.
            Foreign { replica: String },
            /// There is no room.
            Full {},
            /// The quota is used up.
            OverQuota {},
            /// A page of a listing, and how many tasks the whole listing has.
            Tasks { tasks: Vec<ListedTask>, total: u32 },
        }

        /// A task in a listing.
        #[$($record)*]
        #[derive(Clone, Debug, PartialEq)]
        pub struct ListedTask {
            /// Its ID.
            pub id: String,
            /// The replica that holds it.
            pub replica: String,
        }

        fn owner_text(owner: Option<Owner>) -> Option<String> {
            owner.map(|owner| owner.as_str().into())
        }

        fn key(kind: &str, id: String) -> std::result::Result<ledger::Key, Error> {
            Ok(ledger::Key { kind: ledger::Kind::from_name(kind).ok_or_else(|| Error::unknown("kind of record"))?, id })
        }

        impl TryFrom<ledger::Consult> for Consult {
            type Error = Error;

            fn try_from(consult: ledger::Consult) -> std::result::Result<Self, Error> {
                let operations = convert_all(consult.operations)?;
                Ok(Self { resource: consult.resource.to_string(), owner: owner_text(consult.owner), operations })
            }
        }

        impl TryFrom<Consult> for ledger::Consult {
            type Error = Error;

            fn try_from(consult: Consult) -> std::result::Result<Self, Error> {
                let owner = consult.owner.as_deref().map(Owner::from_stored);
                Ok(Self { resource: consult.resource.into(), owner, operations: convert_all(consult.operations)? })
            }
        }

        impl TryFrom<ledger::Operation> for Operation {
            type Error = Error;

            fn try_from(operation: ledger::Operation) -> std::result::Result<Self, Error> {
                use ledger::Operation::*;
                Ok(match operation {
                    Count { caller, limit } => Self::Count { caller: owner_text(caller), limit },
                    CheckRoom => Self::CheckRoom {},
                    Lookup(key) => Self::Lookup { kind: key.kind.as_str().into(), id: key.id },
                    Claim(entry) => Self::Claim { entry: entry.into() },
                    Record(entry) => Self::Record { entry: entry.into() },
                    Forget(key) => Self::Forget { kind: key.kind.as_str().into(), id: key.id },
                    ListTasks { context, after, limit } => Self::ListTasks { context, after, limit },
                    _ => return Err(Error::unknown("ledger operation")),
                })
            }
        }

        impl TryFrom<Operation> for ledger::Operation {
            type Error = Error;

            fn try_from(operation: Operation) -> std::result::Result<Self, Error> {
                use Operation::*;
                Ok(match operation {
                    Count { caller, limit } => Self::Count { caller: caller.as_deref().map(Owner::from_stored), limit },
                    CheckRoom {} => Self::CheckRoom,
                    Lookup { kind, id } => Self::Lookup(key(&kind, id)?),
                    Claim { entry } => Self::Claim(entry.try_into()?),
                    Record { entry } => Self::Record(entry.try_into()?),
                    Forget { kind, id } => Self::Forget(key(&kind, id)?),
                    ListTasks { context, after, limit } => Self::ListTasks { context, after, limit },
                })
            }
        }

        impl From<ledger::Entry> for Entry {
            fn from(ledger::Entry { key, replica, data, lifetime }: ledger::Entry) -> Self {
                let lifetime = match lifetime {
                    ledger::Lifetime::Idle(seconds) => Lifetime::Idle { seconds },
                    ledger::Lifetime::Fixed(seconds) => Lifetime::Fixed { seconds },
                    ledger::Lifetime::Forever => Lifetime::Forever {},
                };
                let data = data.as_deref().map(String::from);
                Self { kind: key.kind.as_str().into(), id: key.id, replica: replica.to_string(), data, lifetime }
            }
        }

        impl TryFrom<Entry> for ledger::Entry {
            type Error = Error;

            fn try_from(Entry { kind, id, replica, data, lifetime }: Entry) -> std::result::Result<Self, Error> {
                let lifetime = match lifetime {
                    Lifetime::Idle { seconds } => ledger::Lifetime::Idle(seconds),
                    Lifetime::Fixed { seconds } => ledger::Lifetime::Fixed(seconds),
                    Lifetime::Forever {} => ledger::Lifetime::Forever,
                };
                Ok(Self { key: key(&kind, id)?, replica: replica.into(), data: data.map(Into::into), lifetime })
            }
        }

        impl TryFrom<ledger::Answer> for Answer {
            type Error = Error;

            fn try_from(answer: ledger::Answer) -> std::result::Result<Self, Error> {
                use ledger::Answer::*;
                let listed = |task: ledger::ListedTask| ListedTask { id: task.id, replica: task.replica.to_string() };
                Ok(match answer {
                    Done => Self::Done {},
                    Missing => Self::Missing {},
                    Found { replica, data } => {
                        Self::Found { replica: replica.to_string(), data: data.as_deref().map(String::from) }
                    }
                    Foreign { replica } => Self::Foreign { replica: replica.to_string() },
                    Full => Self::Full {},
                    OverQuota => Self::OverQuota {},
                    Tasks { tasks, total } => Self::Tasks {
                        tasks: tasks.into_iter().map(listed).collect(),
                        total: total.try_into().unwrap_or(u32::MAX),
                    },
                    _ => return Err(Error::unknown("ledger answer")),
                })
            }
        }

        impl From<Answer> for ledger::Answer {
            fn from(answer: Answer) -> Self {
                use Answer::*;
                let listed = |task: ListedTask| ledger::ListedTask { id: task.id, replica: task.replica.into() };
                match answer {
                    Done {} => Self::Done,
                    Missing {} => Self::Missing,
                    Found { replica, data } => Self::Found { replica: replica.into(), data: data.map(Into::into) },
                    Foreign { replica } => Self::Foreign { replica: replica.into() },
                    Full {} => Self::Full,
                    OverQuota {} => Self::OverQuota,
                    Tasks { tasks, total } => {
                        Self::Tasks { tasks: tasks.into_iter().map(listed).collect(), total: total.into() }
                    }
                }
            }
        }
    };
}
