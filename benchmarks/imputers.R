# Runs an R imputer, writes the stacked imputations, and prints its seconds.
# Usage: Rscript imputers.R IN.csv OUT.csv mice|mice_2l|jomo M
# IN.csv has an id and numeric columns; the complete ones are predictors.
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[1])
m <- as.integer(arguments[4])
gappy <- names(Filter(anyNA, data))
complete <- cbind(intercept = 1, data[setdiff(names(data), c("id", gappy))])
set.seed(1)

with_mice <- function(two_level) {
  method <- mice::make.method(data)
  predictors <- mice::make.predictorMatrix(data)
  predictors[, "id"] <- 0
  if (two_level) {  # a random intercept, and the subject's mean of each incomplete predictor
    method[gappy] <- "2l.pan"
    predictors[, gappy] <- 3 * predictors[, gappy]
    predictors[, "id"] <- -2
    diag(predictors) <- 0
  }
  # Fifty sweeps of pan within each of the 20 iterations; its default of 500 takes ten times as long.
  mice::complete(mice::mice(data, m, method, predictors, maxit = 20, printFlag = FALSE, paniter = 50), "long")
}

with_jomo <- function(burn, between) {
  long <- jomo::jomo1rancon(data[gappy], complete, clus = data$id, nburn = burn, nbetween = between,
                            nimp = m, output = 0)
  long[long$Imputation > 0, ]
}

invisible(loadNamespace(sub("_2l", "", arguments[3])))
seconds <- system.time(stacked <- switch(arguments[3],
  mice = with_mice(FALSE),
  mice_2l = with_mice(TRUE),
  jomo = with_jomo(500, 50)
))[["elapsed"]]
write.csv(stacked[gappy], arguments[2], row.names = FALSE)
cat(seconds, "\n")
