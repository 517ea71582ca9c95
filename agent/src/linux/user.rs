//! Users and groups, from the system's name service.

use std::{
    ffi::{CStr, CString, c_char},
    mem::MaybeUninit,
    ptr,
};

/// Room for an entry's texts. A group's holds the names of all its members.
const USER_BYTES: usize = 16 << 10;
const GROUP_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct User {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub home: String,
    pub shell: String,
}

impl User {
    pub fn current() -> Self {
        Self::numbered(rustix::process::geteuid().as_raw())
    }

    /// By name or number. A number needs no entry.
    pub fn find(name: &str) -> Result<Self, String> {
        if let Ok(uid) = name.parse() {
            return Ok(Self::numbered(uid));
        }
        let user = CString::new(name).ok().and_then(|name| {
            // SAFETY: the pointers are those that `entry` made for this call.
            entry(USER_BYTES, Self::from_entry, |entry, room, size, found| unsafe {
                libc::getpwnam_r(name.as_ptr(), entry, room, size, found)
            })
        });
        user.ok_or_else(|| format!("there is no user {name} on this node"))
    }

    fn numbered(uid: u32) -> Self {
        // SAFETY: the pointers are those that `entry` made for this call.
        entry(USER_BYTES, Self::from_entry, |entry, room, size, found| unsafe {
            libc::getpwuid_r(uid, entry, room, size, found)
        })
        .unwrap_or_else(|| Self {
            name: uid.to_string(),
            uid,
            gid: uid,
            home: "/".into(),
            shell: "/bin/sh".into(),
        })
    }

    fn from_entry(entry: &libc::passwd) -> Self {
        // SAFETY: a found entry's texts end in NUL, and live as long as it does.
        let text = |pointer| unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned();
        let (name, home, shell) = (text(entry.pw_name), text(entry.pw_dir), text(entry.pw_shell));
        // Programs run their commands through `$SHELL`, so one that only refuses logins would break them.
        let shell = if shell.is_empty() || shell.ends_with("/nologin") || shell.ends_with("/false") {
            "/bin/sh".into()
        } else {
            shell
        };
        Self { name, uid: entry.pw_uid, gid: entry.pw_gid, home, shell }
    }

    /// `primary`, and the groups that list the user.
    pub fn groups(&self, primary: u32) -> Vec<u32> {
        let name = CString::new(self.name.as_str()).unwrap_or_default();
        let (mut groups, mut count) = (Vec::new(), 32);
        while groups.len() < count as usize {
            groups.resize(count as usize, primary);
            // SAFETY: there is room for `count` groups.
            unsafe { libc::getgrouplist(name.as_ptr(), primary, groups.as_mut_ptr(), &mut count) };
        }
        groups.truncate(count as usize);
        groups
    }
}

pub(crate) fn find_group(name: &str) -> Result<u32, String> {
    let named = || {
        let name = CString::new(name).ok()?;
        // SAFETY: the pointers are those that `entry` made for this call.
        entry(
            GROUP_BYTES,
            |group: &libc::group| group.gr_gid,
            |entry, room, size, found| unsafe { libc::getgrnam_r(name.as_ptr(), entry, room, size, found) },
        )
    };
    name.parse().ok().or_else(named).ok_or_else(|| format!("there is no group {name} on this node"))
}

fn entry<Entry, T>(
    size: usize,
    read: impl FnOnce(&Entry) -> T,
    look_up: impl FnOnce(*mut Entry, *mut c_char, usize, *mut *mut Entry) -> i32,
) -> Option<T> {
    let (mut entry, mut room, mut found) = (MaybeUninit::uninit(), Vec::with_capacity(size), ptr::null_mut());
    look_up(entry.as_mut_ptr(), room.as_mut_ptr(), size, &mut found);
    // SAFETY: it is null, or points to the entry, which is then filled in.
    unsafe { found.as_ref() }.map(read)
}
