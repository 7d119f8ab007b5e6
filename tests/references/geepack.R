# Makes geepack.json: geepack's fits to panel.csv.
library(geepack)
panel <- read.csv("panel.csv")
exact <- geese.control(epsilon = 1e-12, maxit = 500)
families <- list(gaussian = gaussian(), binomial = binomial(), poisson = poisson(), gamma = Gamma())

describe <- function(fit) {
  criteria <- QIC(fit, env = globalenv())
  list(
    estimate = unname(coef(fit)),
    robust = sqrt(diag(fit$geese$vbeta)),
    naive = sqrt(diag(fit$geese$vbeta.naiv)),
    alpha = I(unname(fit$geese$alpha)),
    dispersion = unname(fit$geese$gamma),
    fitted = I(head(c(fitted(fit)), 5)),
    quasi_likelihood = criteria[["Quasi Lik"]],
    cic = criteria[["CIC"]]
  )
}

fits <- list()
for (outcome in names(families)) for (corstr in c("independence", "exchangeable", "ar1", "unstructured")) {
  model <- reformulate(c("x", "age", "arm", "t"), outcome)
  fit <- geeglm(model, families[[outcome]], panel, id = id, waves = t, corstr = corstr, control = exact)
  fits[[paste(outcome, corstr)]] <- describe(fit)
}

fits$offset <- describe(geeglm(poisson ~ x + offset(log(exposure)), poisson(), panel,
                               id = id, corstr = "exchangeable", control = exact))
fits$weights <- describe(geeglm(gaussian ~ x + age, gaussian(), panel, weights = w, id = id, control = exact))
fits$probit <- describe(geeglm(binomial ~ x + age, binomial("probit"), panel,
                               id = id, corstr = "exchangeable", control = exact))
fits$gamma_log <- describe(geeglm(gamma ~ x + age, Gamma("log"), panel, id = id, corstr = "ar1", control = exact))

given <- toeplitz(c(1, 0.5, 0.3, 0.2))
fits$fixed <- describe(geeglm(gaussian ~ x + age, gaussian(), panel, id = id, corstr = "fixed",
                              zcor = fixed2Zcor(given, panel$id, panel$t), control = exact))
lags <- unlist(lapply(split(panel$t, panel$id), function(t) c(dist(t))))
fits$m_dependent <- describe(geeglm(gaussian ~ x + age, gaussian(), panel, id = id, corstr = "userdefined",
                                    zcor = outer(lags, 1:3, "==") * 1, control = exact))

fits$version <- format(packageVersion("geepack"))
jsonlite::write_json(fits, "geepack.json", digits = NA, auto_unbox = TRUE, pretty = TRUE)
