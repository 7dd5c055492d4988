//! Splits a name into words, and says what each looks like when it is seen alone.
//!
//! A word is a *stem* and a *tail*, either of which may be empty: `shard` and `17` in `shard17`.
//! The tail is what may identify a run, and its [`Hint`] says how likely that is.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::dates::{self, GAP, MONTH, UUID, WEEKDAY};

static WORD: LazyLock<Regex> =
    lazy_regex!(&format!(r"{UUID}|[0-9]+(\.[0-9]+)+|[\p{{Alphabetic}}\p{{M}}\d]+|\x00"));
static DAY_OR_MONTH: LazyLock<Regex> = lazy_regex!(&format!("(?i-u)^({WEEKDAY}|{MONTH})$"));
/// A number after one of these words tells different work apart.
static LABEL: LazyLock<Regex> = lazy_regex!(
    r"(?ix-u) ^( q | query | stage | step | phase | part | partition | shard | tier | level | top
      | v | version | sf | scale | region | zone | tenant | customer | model | tpch | tpcds | ds
      | east | west | north | south | central | northeast | southeast | chr | store | site | node
      | fold | resnet )$"
);
/// A number before one of these words is a quantity.
static UNIT: LazyLock<Regex> = lazy_regex!(
    r"(?ix-u) ^( (second|minute|hour|day|week|month|year|row|node|core|cpu|gpu|thread|epoch)s
      | mins? | [kmgt]i?b | pct | percent | km | px | dpi )$"
);
/// Such as `100gb`, `1080p` and `64x64`.
static MEASUREMENT: LazyLock<Regex> = lazy_regex!(r"(?i-u)^\d+([a-z]{1,3}|(x\d+)+)$");
/// Such as `_attempt_2` and `-try3`.
static TRIES: LazyLock<Regex> = lazy_regex!(r"(?i-u)[-_. ](attempt|try|retry)[-_. ]?\d+");

/// Kubernetes ends a generated name with five of these, which cannot spell a word.
const KUBERNETES_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

/// For each letter from a to z, the letters that often follow it in English.
const FOLLOWERS: [&str; 26] = [
    "bcdgiklmnprstuvy",
    "aeiloru",
    "acehiklortu",
    "aeiorsu",
    "acdeflmnpqrstvwx",
    "aefiloru",
    "aeghinorsu",
    "aeiotu",
    "abcdefglmnoprstv",
    "o",
    "eisu",
    "adeilostuy",
    "abeimopu",
    "acdegiknostuv",
    "abcdfglmnoprstuvw",
    "aehiloprstu",
    "u",
    "acdegikmnorstuvy",
    "acehiopstuy",
    "acehiorstuy",
    "abcdeilmnprst",
    "aei",
    "aehio",
    "pt",
    "ns",
    "e",
];

/// What a word's tail is likely to be, from the least like a run's id to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Hint {
    /// There is no tail.
    Text,
    /// It numbers a part or gives a quantity: `shard_17`, `last_90_days`, `1.2.3`.
    Label,
    /// It is joined to a word, or is short and in mid-name: `exp12`, `load 2 tables`.
    Inner,
    /// `Monday`, `Jan`
    DayOrMonth,
    /// It ends the name or has three digits or more: `sales-17`.
    Number,
    /// It follows a date or the word `hour`.
    Hour,
    /// A hash, a UUID, a long number, or a number after a word like `run`.
    Id,
    /// A time since the epoch, or the count of one run's tries: `attempt_2`.
    Certain,
}

impl Hint {
    /// Whether the tail is removed when there are no other names to compare it with.
    pub fn is_removed_by_default(self) -> bool {
        self >= Self::Number
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct NameWord {
    start: usize,
    tail_start: usize,
    end: usize,
    /// How far the word goes in the pipeline's name: `start`, `tail_start` or `end`.
    kept_end: usize,
    pub hint: Hint,
    /// Its stem reads as a word, and so is never taken for a random id.
    pub is_readable: bool,
}

impl NameWord {
    pub fn remove(&mut self) {
        self.kept_end = self.start;
    }

    pub fn remove_tail(&mut self) {
        self.kept_end = self.tail_start;
    }
}

/// A name whose dates are marked, and its words apart from those marks.
#[derive(Debug)]
pub(super) struct ParsedName {
    text: String,
    pub words: Vec<NameWord>,
    pub is_query: bool,
}

impl ParsedName {
    pub fn new(name: &str) -> Self {
        let text = dates::mark(name);
        let found: Vec<_> = WORD.find_iter(&text).collect();
        let word = |index: usize| found.get(index).map_or("", |word| word.as_str());
        let is_trailer = |word: &str| word == GAP || is_hash(word) || digits(word) >= 4;
        let last = found.iter().rposition(|word| !is_trailer(word.as_str())).unwrap_or(0);
        let words = (0..found.len()).filter(|index| word(*index) != GAP).map(|index| {
            let (start, end) = (found[index].start(), found[index].end());
            let around = Surroundings {
                before: word(index.wrapping_sub(1)),
                separator: text[..start].chars().next_back(),
                after: word(index + 1),
                is_last: index >= last,
            };
            let (stem, hint) = around.classify(word(index));
            let (tail_start, is_readable) = (start + stem.len(), is_readable(stem));
            NameWord { start, tail_start, end, kept_end: end, hint, is_readable }
        });
        Self { words: words.collect(), text, is_query: false }
    }

    /// A query is one fixed word, which an id for its literals may follow.
    pub fn of_query(query: String, id: Option<u32>) -> Self {
        let length = query.len();
        let text = id.iter().fold(query, |query, id| format!("{query} #{id:08x}"));
        let word = |start, tail_start, end, hint| NameWord {
            start,
            tail_start,
            end,
            kept_end: end,
            hint,
            is_readable: hint == Hint::Text,
        };
        let mut words = vec![word(0, length, length, Hint::Text)];
        words.extend(id.map(|_| word(length + 2, length + 2, text.len(), Hint::Id)));
        Self { text, words, is_query: true }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The word at `position`, or nothing if the name is shorter. The next three are alike.
    pub fn word(&self, position: usize) -> &str {
        self.words.get(position).map_or("", |word| &self.text[word.start..word.end])
    }

    pub fn stem(&self, position: usize) -> &str {
        self.words.get(position).map_or("", |word| &self.text[word.start..word.tail_start])
    }

    pub fn tail(&self, position: usize) -> &str {
        self.words.get(position).map_or("", |word| &self.text[word.tail_start..word.end])
    }

    pub fn kept(&self, position: usize) -> &str {
        self.words.get(position).map_or("", |word| &self.text[word.start..word.kept_end])
    }

    /// Whether nothing at `position` could be removed, whatever the history.
    pub fn is_plain(&self, position: usize) -> bool {
        self.words.get(position).is_none_or(|word| {
            word.hint == Hint::Text && (word.is_readable || word.end - word.start <= 3)
        })
    }

    /// Its readable stems. Failing those, its first stem that does not look random.
    pub fn family(&self) -> String {
        let mut positions = 0..self.words.len();
        let readable = positions.clone().filter(|at| self.words[*at].is_readable);
        let stems: Vec<_> = readable.map(|at| self.stem(at)).collect();
        if !stems.is_empty() {
            return stems.join(" ");
        }
        let first =
            positions.find(|at| !self.stem(*at).is_empty() && !looks_random(self.stem(*at)));
        first.map_or("", |at| self.stem(at)).into()
    }

    /// The name without its dates and its plain ids, for where there is no history to ask.
    pub fn without_ids(mut self) -> String {
        self.words.iter_mut().filter(|word| word.hint >= Hint::Id).for_each(NameWord::remove_tail);
        self.render()
    }

    /// The name without what was removed from it.
    pub fn render(&self) -> String {
        let mut kept = String::new();
        let mut end = 0;
        for word in self.words.iter().filter(|word| word.kept_end > word.start) {
            // Of the separators around something that was removed, the one after it stays.
            match after_last_removal(&self.text[end..word.start]) {
                None => kept.push_str(&self.text[end..word.start]),
                Some(_) if kept.is_empty() => {}
                Some(separator) => kept.push_str(separator.trim_start_matches([')', ']', '}'])),
            }
            kept.push_str(&self.text[word.start..word.kept_end]);
            end = word.end;
        }
        let is_open = kept.matches(['(', '[', '{']).count() > kept.matches([')', ']', '}']).count();
        match after_last_removal(&self.text[end..]) {
            None => kept.push_str(&self.text[end..]),
            Some(closing) if is_open => kept.push_str(closing),
            Some(_) => {}
        }
        kept.trim().into()
    }
}

/// The name that a job shares with its other tries.
pub(crate) fn without_tries(name: &str) -> Cow<'_, str> {
    TRIES.replace(name, "")
}

/// Given the text between two kept words, what follows the last word or date in it.
fn after_last_removal(between: &str) -> Option<&str> {
    between.rsplit_once(|c: char| c.is_alphanumeric() || c == '\0').map(|(_, after)| after)
}

struct Surroundings<'a> {
    before: &'a str,
    separator: Option<char>,
    after: &'a str,
    /// Only dates and ids follow.
    is_last: bool,
}

impl Surroundings<'_> {
    /// The word's stem, and what its tail looks like.
    fn classify<'a>(&self, word: &'a str) -> (&'a str, Hint) {
        let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
        if stem.is_empty() {
            ("", self.number(word))
        } else if is_hash(word) || self.is_kubernetes_suffix(word, stem) {
            ("", Hint::Id)
        } else if word.contains('.') {
            // Seconds since the epoch may have a fraction. Otherwise it is a version or a decimal.
            let has_time = word.split('.').any(|part| part.len() >= 10);
            ("", if has_time { Hint::Id } else { Hint::Label })
        } else if DAY_OR_MONTH.is_match(word) {
            ("", Hint::DayOrMonth)
        } else if stem.len() == word.len() {
            (stem, Hint::Text)
        } else if word.len() - stem.len() >= 6 {
            (stem, Hint::Id)
        } else {
            let otherwise = if LABEL.is_match(stem) { Hint::Label } else { Hint::Inner };
            (stem, counted_by(stem).unwrap_or(otherwise))
        }
    }

    fn number(&self, number: &str) -> Hint {
        let is_round = number.len() <= 7 && number.ends_with("0000");
        let is_epoch = matches!(number.len(), 10 | 13 | 16 | 19) && ("14".."20").contains(&number);
        // As in `TPC-H 12`. Joined to its number, an `h` is more often the hour.
        let follows_h = self.before.eq_ignore_ascii_case("h");
        if is_epoch {
            Hint::Certain
        } else if number.len() >= 6 && !is_round {
            Hint::Id
        } else if LABEL.is_match(self.before) || follows_h || UNIT.is_match(self.after) {
            Hint::Label
        } else if let Some(hint) = counted_by(self.before) {
            hint
        } else if self.separator == Some('#') {
            Hint::Id
        } else if self.before == GAP && number.len() == 2 && number <= "24" {
            Hint::Hour
        } else if self.is_last || number.len() >= 3 {
            Hint::Number
        } else {
            Hint::Inner
        }
    }

    /// Five consonants may be an abbreviation, unless digits are among them or a time precedes.
    fn is_kubernetes_suffix(&self, word: &str, stem: &str) -> bool {
        let follows_id = self.before == GAP || is_hash(self.before) || digits(self.before) >= 3;
        word.len() == 5
            && word.bytes().all(|byte| KUBERNETES_ALPHABET.contains(&byte))
            && self.is_last
            && self.separator == Some('-')
            && (follows_id || stem.contains(char::is_numeric))
    }
}

/// The hint for a number after `word`, if that word says what it counts.
fn counted_by(word: &str) -> Option<Hint> {
    match word.to_ascii_lowercase().as_str() {
        "attempt" | "try" | "retry" => Some(Hint::Certain),
        "run" | "build" | "id" | "exec" | "execution" | "job" => Some(Hint::Id),
        "hour" | "hr" => Some(Hint::Hour),
        "day" | "week" => Some(Hint::Number),
        _ => None,
    }
}

/// The length of a word that is a number, and otherwise zero.
fn digits(word: &str) -> usize {
    if word.bytes().all(|byte| byte.is_ascii_digit()) { word.len() } else { 0 }
}

/// A UUID counts as a hash.
fn is_hash(word: &str) -> bool {
    word.len() >= 7
        && word.bytes().any(|byte| byte.is_ascii_digit())
        && word.bytes().all(|byte| byte.is_ascii_hexdigit() || b"-_".contains(&byte))
}

/// Whether it reads as a word of four letters or more, which random letters seldom do. In
/// `CamelCase`, most of it must.
///
/// The test is strict, since a real word that fails it only makes its family larger.
fn is_readable(stem: &str) -> bool {
    if !stem.is_ascii() {
        return true;
    }
    let is_common = |pair: &[u8]| {
        let followers = FOLLOWERS[usize::from(pair[0].to_ascii_lowercase() - b'a')];
        followers.as_bytes().contains(&pair[1].to_ascii_lowercase())
    };
    let reads = |hump: &[u8]| {
        hump.len() >= 4 && hump.iter().any(is_vowel) && hump.windows(2).all(is_common)
    };
    let humps =
        stem.as_bytes().chunk_by(|a, b| !(a.is_ascii_lowercase() && b.is_ascii_uppercase()));
    stem.bytes().all(|byte| byte.is_ascii_alphabetic())
        && humps.filter(|hump| reads(hump)).map(<[u8]>::len).sum::<usize>() * 2 > stem.len()
}

fn is_vowel(letter: &u8) -> bool {
    b"aeiouy".contains(&letter.to_ascii_lowercase())
}

/// Whether it has a letter after a digit, no vowel, or capitals all over: `4lg2tjf8`, `knnsp`.
pub(super) fn looks_random(word: &str) -> bool {
    let bytes = word.as_bytes();
    let pairs = |first: fn(&u8) -> bool, second: fn(&u8) -> bool| {
        bytes.windows(2).filter(|pair| first(&pair[0]) && second(&pair[1])).count()
    };
    let letters = bytes.iter().filter(|byte| byte.is_ascii_alphabetic()).count();
    word.len() >= 4
        && word.is_ascii()
        && (pairs(u8::is_ascii_digit, u8::is_ascii_alphabetic) > 0
            || (word.len() >= 5 && letters >= 3 && !bytes.iter().any(is_vowel))
            || pairs(u8::is_ascii_lowercase, u8::is_ascii_uppercase) * 4 > word.len())
        && !MEASUREMENT.is_match(word)
}
