# Times one job of an R package, without start-up or reading, and prints its seconds.
# Usage: Rscript peers.R JOB DATA.csv [NUMBER ...]
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[2])
numbers <- as.integer(arguments[-(1:2)])
terms <- grep("^x", names(data), value = TRUE)
copies <- if (".imp" %in% names(data)) split(data, data$.imp)

group_lasso <- function(copies, ...) {
  blocks <- as.matrix(Matrix::bdiag(lapply(copies, function(each) as.matrix(each[terms]))))
  outcome <- unlist(lapply(copies, `[[`, "y"))
  grpreg::select(grpreg::grpreg(blocks, outcome, rep(seq_along(terms), length(copies)), ...), "BIC")
}
gee <- function(each, outcome, family, corstr) {
  model <- reformulate(terms[1:10], outcome)
  do.call(geepack::geeglm, list(model, family, each, id = each$id, corstr = corstr))
}

job <- switch(arguments[1],
  select = function() group_lasso(copies, nlambda = 100, lambda.min = 1e-3),
  stability = function() for (k in seq_len(numbers[1])) {
    half <- sample(unique(data$id), length(unique(data$id)) / 2)
    group_lasso(lapply(copies, function(each) each[each$id %in% half, ]), nlambda = 8, lambda.min = 0.1)
  },
  gaussian = function() mice::pool(lapply(copies, gee, "y", "gaussian", "ar1")),
  binomial = function() mice::pool(lapply(copies, gee, "I(1 * (y > 1))", "binomial", "exchangeable")),
  compare = function() for (corstr in c("exchangeable", "ar1")) {
    lapply(copies, function(each) geepack::QIC(gee(each, "y", "gaussian", corstr)))
  },
  patterns = function() mice::md.pattern(data, plot = FALSE),
  little = function() naniar::mcar_test(data),
  normal = function() norm::em.norm(norm::prelim.norm(as.matrix(data)), showits = FALSE, criterion = 1e-9),
  pca = function() missMDA::imputePCA(data, ncp = 2),
  dimensions = function() missMDA::estim_ncpPCA(data),
  bootstrap = function() missMDA::MIPCA(data, ncp = 2, nboot = numbers[1]),
  bayes = function() missMDA::MIPCA(data, 2, nboot = numbers[1], method.mi = "Bayes", Lstart = numbers[2], L = numbers[3]),
  ampute = function() mice::ampute(data[terms], prop = 0.5, mech = "MNAR"),
  nlme = function() nlme::nlme(
    conc ~ dose * exp(lKa - lV) / (exp(lKa) - exp(lCl - lV)) * (exp(-exp(lCl - lV) * time) - exp(-exp(lKa) * time)),
    data, groups = ~id, fixed = lKa + lV + lCl ~ 1, random = nlme::pdDiag(lKa + lV + lCl ~ 1),
    start = log(c(1.2, 30, 4)), weights = nlme::varConstPower(const = 0.1, fixed = list(power = 1)))
)

# As for ours: the median of up to five runs, after one that loads the package, unless that is long.
times <- NULL
while (length(times) < 6 && (sum(times) < 5 || (length(times) < 2 && sum(times) < 15))) {
  start <- Sys.time()
  suppressMessages(suppressWarnings(job()))
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
cat("\n", median(if (length(times) > 1) times[-1] else times), "\n")
