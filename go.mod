module github.com/understudy-ha/understudy

go 1.26.0

require golang.org/x/sys v0.50.0
