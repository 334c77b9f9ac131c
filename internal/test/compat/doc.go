// Package compat tests that what users have from the first release, commit
// 4af7f95, still works: the state that it stored, and the programs that its
// manual shows. It also opens what later releases have added to that state.
//
// Neither the archives in testdata nor the programs are ever brought up to date.
// When a test here fails, write a migration or mend the API.
package compat
