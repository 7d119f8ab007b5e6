# Makes panel.csv and imputed.csv, the simulated data behind the stored references.
# Run from this folder: Rscript simulate.R && Rscript geepack.R && Rscript mice.R
set.seed(20)
subjects <- 80
visits <- sample(1:4, subjects, replace = TRUE, prob = c(0.05, 0.1, 0.15, 0.7))
id <- rep(seq_len(subjects), visits)
rows <- length(id)
panel <- data.frame(
  id, t = sequence(visits),
  x = round(rnorm(rows), 3),
  age = round(rnorm(subjects, 60, 8))[id],
  arm = sample(c("control", "high", "low"), subjects, replace = TRUE)[id],
  exposure = round(runif(rows, 0.5, 2), 2),
  w = sample(1:3, subjects, replace = TRUE)[id]
)
signal <- with(panel, 0.4 * x + 0.02 * (age - 60) + 0.5 * (arm == "high") + 0.1 * t)
shared <- rnorm(subjects)[id]
panel$gaussian <- round(signal + shared + rnorm(rows), 3)
panel$binomial <- rbinom(rows, 1, plogis(signal + shared - 0.5))
panel$poisson <- rpois(rows, panel$exposure * exp(signal + 0.4 * shared))
panel$gamma <- round(rgamma(rows, 5, 5 / exp(0.3 * signal + 0.3 * shared)), 4)
write.csv(panel, "panel.csv", row.names = FALSE, quote = FALSE)

gappy <- panel[c("id", "t", "x", "age", "arm", "gaussian")]
gappy$arm <- factor(gappy$arm)
gappy$x[runif(rows) < 0.25] <- NA
gappy$gaussian[runif(rows) < 0.15] <- NA
imputed <- mice::complete(mice::mice(gappy, m = 5, printFlag = FALSE), "long")
write.csv(imputed, "imputed.csv", row.names = FALSE, quote = FALSE)
