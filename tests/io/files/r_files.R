# Writes the R files beside it: Rscript r_files.R, with R 4 and haven, in a UTF-8 locale.
d <- data.frame(
  id = 1:4,
  grade = ordered(c("none", "sévère", NA, "mild"), c("none", "mild", "moderate", "sévère")),
  arm = factor(c("placebo", "active", "NA", NA), c("placebo", "active", "NA")),
  dose = structure(c(1.5, NA, NaN, 2), label = "Dose (mg)"),
  visits = c(1L, NA, 3L, 4L),
  smoker = c(TRUE, NA, FALSE, TRUE),
  note = c("a", NA, "é", "b"),
  seen = as.Date(c("2024-01-31", NA, "2024-03-01", "1960-01-01")),
  at = as.POSIXct(c("2024-01-31 23:30", NA, "2024-07-01 00:10", "2024-03-01 08:00"), tz = "America/New_York"),
  gap = as.difftime(c(1, 2, NA, 4), units = "weeks"),
  risk = haven::labelled_spss(c(1, 2, 9, 1), c(low = 1, high = 2, refused = 9), na_values = 9),
  kept = addNA(factor(c("b", NA, "a", "b")))
)
d$z <- scale(c(1, 2, 3, 4), scale = FALSE)
bytes <- c(1, 0, 0, 0, 0, 0, 32, 0, 2, 0, 0, 0, 0, 0, 32, 0, 0, 0, 0, 0, 0, 0, 0, 128, 5, 0, 0, 0, 0, 0, 0, 0)
d$big <- structure(readBin(as.raw(bytes), "double", 4), class = "integer64")
d$many <- list(1, 2:3, "a", NULL)
saveRDS(tibble::as_tibble(d), "types.rds")

visits <- data.frame(id = 1:3, y = c(0, 1, 1), row.names = c("p1", "p2", "p3"))
people <- data.frame(id = 1:2, sex = c("f", "m"))
add <- function(x) x + 1
save(visits, people, add, file = "workspace.RData", compress = "xz")
saveRDS(matrix(1:4, 2), "matrix.rds")
